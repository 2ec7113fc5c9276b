// Blocks in each way that Node can, and prints how long that took, and how much of it was sleep.
const { execFileSync, spawn } = require('node:child_process');
const fs = require('node:fs');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

const ROUNDS = 6;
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

async function main() {
  execFileSync('mkfifo', ['pipe']);
  const worker = new Worker(__filename);
  const ofWorker = new Promise((resolve) => worker.once('message', resolve));
  for (let round = 0; round < ROUNDS; round++) {
    await pause(20);
    timed(onAtomics, 32 + 9 * round);
    timed(onChild, 200);
    const writer = spawn('sh', ['-c', 'exec 3>pipe; sleep 0.05; echo >&3']);
    timed(onFile);
    await new Promise((resolve) => writer.on('close', resolve));
  }
  console.log(JSON.stringify({ ...waits, ...(await ofWorker) }));
}

async function work() {
  for (let round = 0; round < ROUNDS; round++) {
    await pause(20);
    timed(inWorker, 35 + 9 * round);
  }
  parentPort.postMessage(waits);
}

isMainThread ? main() : work();
