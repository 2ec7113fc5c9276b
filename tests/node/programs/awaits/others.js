// Scenes that each need a process of their own. The argument names one.
"use strict";
const { spawnSync } = require("node:child_process");

const pause = () => new Promise(setImmediate);

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

async function blocks() {
  await pause();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
}
async function left() {
  await blocks(); // left
}
async function right() {
  await blocks(); // right
}

async function neverEnds() {
  await pause();
  spin(500);
  process.kill(process.pid, "SIGKILL");
}

// Each number leads through its own sequence of `zero` and `one`.
async function zero(bits, depth) {
  await next(bits, depth);
}
async function one(bits, depth) {
  await next(bits, depth);
}
async function even() {
  await null;
  spin(0.05);
}
async function odd() {
  await null;
  spin(0.05);
}
function next(bits, depth) {
  if (!depth) return [even, odd][bits]();
  // What is left in the end is the parity of the ones.
  return bits & 2 ? one((bits >> 2 << 1) | (~bits & 1), depth - 1) : zero((bits >> 2 << 1) | (bits & 1), depth - 1);
}

async function branches(depth) {
  if (!depth) return void (await null);
  await branches(depth - 1);
  await branches(depth - 1);
}

const scenes = {
  async blocked() {
    for (let round = 0; round < 2; round++) await Promise.all([left(), right()]);
  },
  async killed() {
    await neverEnds();
  },
  // More chains than the hook can keep at once.
  async manyChains() {
    for (let bits = 0; bits < 1 << 13; bits++) await next(bits << 1, 13);
  },
  // New chains come faster than they may be told of.
  async flood() {
    await branches(18);
    await pause();
    await left();
  },
  async longWait() {
    const waiting = new Promise((resolve) => setTimeout(resolve, 1200));
    const since = performance.now();
    await waiting; // long
    console.log(performance.now() - since);
    spin(500);
  },
  child() {
    spawnSync(process.execPath, [`${__dirname}/chains.js`], { stdio: "inherit" });
  },
};

scenes[process.argv[2]]();
