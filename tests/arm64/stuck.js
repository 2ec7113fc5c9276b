// Leaves each of its threads in one place for ever, and then makes the file `stuck`.
const { writeFileSync } = require('node:fs');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

function backtracks() {
  writeFileSync('stuck', '');
  return /^(a+)+$/.test(`${'a'.repeat(60)}!`);
}
function sleeps() {
  parentPort.postMessage('');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}
if (isMainThread) new Worker(__filename).on('message', backtracks);
else sleeps();
