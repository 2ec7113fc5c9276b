// Blocks in each way that Node can, and prints how long that took, and how much of it was sleep.
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

// A machine may hold the recorder up for longer than a short wait, but not for a long one, and so
// not for two short ones of a function. One is less than a tenth of its time, and all are more.
const SHORT_MS = 32;
const LONG_MS = 500;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const cell = new Int32Array(new SharedArrayBuffer(4));
const waits = {};

function awake() {
  const [running, queued] = fs.readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ');
  return (Number(running) + Number(queued)) / 1e6;
}

function timed(wait, ms) {
  const before = awake();
  const start = performance.now();
  wait(ms);
  const took = performance.now() - start;
  const total = (waits[wait.name] ??= { took: 0, asleep: 0 });
  total.took += took;
  total.asleep += took - (awake() - before);
}

function onAtomics(ms) {
  Atomics.wait(cell, 0, 0, ms);
}

function inWorker(ms) {
  Atomics.wait(cell, 0, 0, ms);
}

function onChild(ms) {
  execFileSync('sleep', [String(ms / 1000)]);
}

function onFile() {
  fs.readFileSync('pipe');
}

// Each wait has a turn of its own, so that a recorder which is late for one says so.
async function inTurn(wait, ms) {
  const script = `exec 3>pipe; sleep ${ms / 1000}; echo >&3`;
  const writer = wait === onFile && spawn('sh', ['-c', script]);
  await pause(10);
  timed(wait, ms);
  if (writer) await once(writer, 'close');
}

async function main() {
  execFileSync('mkfifo', ['pipe']);
  const worker = new Worker(__filename);
  const ofWorker = once(worker, 'message');
  for (const long of [onAtomics, onChild, onFile]) {
    await inTurn(long, LONG_MS);
    await inTurn(onAtomics, SHORT_MS);
    await inTurn(onFile, SHORT_MS);
  }
  console.log(JSON.stringify({ ...waits, ...(await ofWorker)[0] }));
  worker.unref();
}

async function work() {
  await pause(100);
  await inTurn(inWorker, SHORT_MS);
  await inTurn(inWorker, LONG_MS);
  await inTurn(inWorker, SHORT_MS);
  await pause(LONG_MS);
  await inTurn(inWorker, SHORT_MS);
  parentPort.postMessage(waits);
  // It stays to the end, since a passive recording has only its heap for its names.
  setInterval(() => {}, 1e6);
}

isMainThread ? main() : work();
