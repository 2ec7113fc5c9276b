// Accesses that meet many shapes, and checks that meet a second one. The stages take turns of a set
// CPU time, until the file that is the argument exists.
const { existsSync } = require("node:fs");

const TURN_MICROSECONDS = 100_000;
const LEAST_TURNS = 3;
const MOST_TURNS = 50;

function burn(work) {
  const start = process.cpuUsage().user;
  while (process.cpuUsage().user - start < TURN_MICROSECONDS) for (let i = 0; i < 20; i++) work();
}

const rows = Array.from({ length: 3000 }, (_, i) => ({ [`tag${i % 12}`]: i, weight: i }));
function load() {
  let total = 0;
  for (let i = 0; i < rows.length; i++) total += rows[i].weight; // load
  return total;
}
function store() {
  for (let i = 0; i < rows.length; i++) rows[i].weight = i; // store
}

class Figure {
  constructor() {
    this.girth = 1;
  }
}
const figures = [..."ABCDEFG"].map((letter) => new (eval(`(class ${letter} extends Figure {})`))());
function inherited() {
  let total = 0;
  for (let i = 0; i < 3000; i++) total += figures[i % 7].girth; // inherited
  return total;
}

const words = Array.from({ length: 300 }, (_, i) => `word${i}`);
const counts = Object.fromEntries(words.map((word) => [word, 1]));
function keyed() {
  let total = 0;
  for (let i = 0; i < 3000; i++) total += counts[words[i % 300]]; // keyed
  return total;
}

class Point {
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }
}
function abscissa(point) {
  return 1 + point.x; // abscissa
}
function length(list) {
  return 1 + list.length; // length
}
// V8 holds maps weakly.
globalThis.kept = [new Point(1, 2), { y: 1, x: 2, [Symbol.iterator]: 3 }, [0.5], { length: 1 }];
function surprise(check, usual, odd) {
  %PrepareFunctionForOptimization(check);
  check(usual);
  check(usual);
  %OptimizeFunctionOnNextCall(check);
  check(usual);
  check(odd);
}
%NeverOptimizeFunction(surprise);

surprise(abscissa, kept[0], kept[1]);
surprise(length, kept[2], kept[3]);
for (let turn = 0; turn < (existsSync(process.argv[2]) ? LEAST_TURNS : MOST_TURNS); turn++) {
  for (const stage of [load, store, inherited, keyed]) burn(stage);
}
