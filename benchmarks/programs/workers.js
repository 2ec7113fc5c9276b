// node workers.js COUNT: that many worker threads, which start and work all at once.
'use strict';

const { Worker, isMainThread } = require('node:worker_threads');

function checksum(steps) {
  let sum = 1;
  for (let step = 0; step < steps; step++) sum = (Math.imul(sum, 31) + step) | 0;
  return sum;
}

if (isMainThread) for (let n = Number(process.argv[2]); n > 0; n--) new Worker(__filename);
else checksum(1.5e8);
