// Allocates at four sites in turns, and prints the bytes of each. The argument scales the work.
"use strict";
const { allocatedBy } = require("./measured");

const sink = [null];
const TEXT = JSON.stringify(Array.from({ length: 200 }, (_, id) => ({ id, tags: [id, id] })));

function point(n) {
  return { x: n, y: n, z: n }; // in small
}

function small() {
  for (let n = 0; n < 250_000; n++) sink[0] = point(n);
}

function medium() {
  for (let n = 0; n < 2500; n++) sink[0] = new Array(250 + (n % 3)); // in medium
}

function large() {
  for (let n = 0; n < 20; n++) sink[0] = new Array(10_000 + 2000 * n); // in large
}

function parsed() {
  for (let n = 0; n < 150; n++) sink[0] = JSON.parse(TEXT); // in parsed
}

const bytes = { small: 0, medium: 0, large: 0, parsed: 0 };
for (let round = 0; round < Number(process.argv[2]); round++) {
  for (const site of [small, medium, large, parsed]) bytes[site.name] += allocatedBy(site);
}
console.log(JSON.stringify(bytes));
