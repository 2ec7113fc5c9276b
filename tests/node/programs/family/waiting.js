// Warms up, says so, and stays busy in two threads until stdin closes.
'use strict';

const { Worker, isMainThread } = require('node:worker_threads');

function serve() {
  let sum = 1;
  for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) % 1009;
  setImmediate(serve, sum);
}

serve();
if (isMainThread) {
  new Worker(__filename).on('online', () => setTimeout(console.log, 200, process.pid));
  process.stdin.resume().on('end', () => process.exit(0));
}
