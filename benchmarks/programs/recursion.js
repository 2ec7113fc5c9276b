// node recursion.js DEPTH SECONDS: works at the bottom of a deep stack.
'use strict';

function work() {
  let sum = 0;
  for (let i = 0; i < 5e6; i++) sum = (sum + i) % 1009;
  return sum;
}

function descend(depth) {
  return depth > 1 ? descend(depth - 1) + 1 : work();
}

const [depth, seconds] = process.argv.slice(2).map(Number);
const start = process.cpuUsage();
while (process.cpuUsage(start).user / 1e6 < seconds) descend(depth);
