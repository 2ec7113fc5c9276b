// Workers in turn, each of which may get the addresses of the last. The even ones wait to be named.
'use strict';

const { once } = require('node:events');
const { runInThisContext } = require('node:vm');
const { Worker, isMainThread, workerData } = require('node:worker_threads');
const { hold, pause } = require('./stage.js');

module.exports = async function workers() {
  for (let turn = 0; turn < 6; turn++) await once(new Worker(__filename, { workerData: turn }), 'exit');
};

if (!isMainThread) {
  const text = `(function turn${workerData}(hold) { return hold('worker${workerData}') + 1; })`;
  // In the batch in which the last worker's heap ended, this one's frames are rightly marked.
  if (workerData % 2 === 0) pause();
  runInThisContext(text, `/nowhere/turn${workerData}.js`)(hold);
  if (workerData % 2 === 0) pause();
}
