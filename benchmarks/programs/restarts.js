// node --expose-gc restarts.js SHARE: for ever, compiles and drops code in itself, in a worker thread
// and in a child process, and replaces both every few seconds. Together they use SHARE of a core.
'use strict';

const { fork } = require('node:child_process');
const { Worker, isMainThread } = require('node:worker_threads');

const TURN_MS = 100;
const share = Number(process.argv[2]) / 3;
const isRoot = isMainThread && !process.send;
const lifeMs = isRoot ? Infinity : 2000 + 4000 * Math.random();
const born = Date.now();
let serial = 0;

function runNewCode() {
  const name = `${process.pid}_${born % 1e6}_${serial++}`;
  const outer = new Function(`
    function inner${name}(s) { for (let i = 0; i < 200; i++) s = (s * 31 + i) % 1009; return s; }
    return function outer${name}(s) { return inner${name}(s) + 1; };`)();
  for (let call = 0; call < 2000; call++) outer(call);
  if (serial % 100 === 0) gc();
}

function turn() {
  const began = performance.now();
  do runNewCode();
  while (performance.now() - began < share * TURN_MS);
  if (Date.now() - born < lifeMs) setTimeout(turn, (performance.now() - began) * (1 / share - 1));
  else process.exit();
}

function keep(start) {
  start().on('exit', () => keep(start));
}

if (isRoot) {
  keep(() => new Worker(__filename, { argv: process.argv.slice(2) }));
  keep(() => fork(__filename, process.argv.slice(2)));
}
turn();
