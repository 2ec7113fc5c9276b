// Each scene ends in a function that computes after an await. Beside that, it prints the async frames
// that V8 itself gives there. All scenes run at once, so that their jobs are interleaved.
"use strict";
const { writeSync } = require("node:fs");
const { Worker, isMainThread } = require("node:worker_threads");

const ROUNDS = 150;
const told = new Set();

function tell(name) {
  if (told.has(name)) return;
  told.add(name);
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites;
  const callers = new Error().stack
    .filter((site) => site.isAsync() && site.getFileName() === __filename)
    .map((site) => [site.getFunctionName(), site.getLineNumber(), site.getColumnNumber()]);
  Error.prepareStackTrace = undefined;
  writeSync(1, `${JSON.stringify({ name, callers: callers.reverse() })}\n`);
}

function spin(name, ms = 0.4) {
  tell(name);
  for (const end = performance.now() + ms; performance.now() < end; );
}

const pause = () => new Promise(setImmediate);

// Every scene has a leaf of its own, but they share these. A chain from another job would show.
async function middle(leaf) {
  await leaf();
}
async function upper(leaf) {
  await null;
  await middle(leaf);
}

async function plainLeaf() {
  await pause();
  spin("plainLeaf");
}
async function plain() {
  await upper(plainLeaf);
}

// Hot enough to be optimized, and its jobs take microseconds.
async function briefLeaf() {
  await null;
  spin("briefLeaf", 0.002);
}
async function brief() {
  for (let turn = 0; turn < 200; turn++) await upper(briefLeaf);
}

async function thenLeaf() {
  await pause();
  spin("thenLeaf");
}
async function throughThen() {
  await upper(thenLeaf)
    .then((value) => value)
    .catch(() => {})
    .finally(() => {});
}

function callbackLeaf() {
  spin("callbackLeaf");
}
async function inCallback() {
  await pause().then(callbackLeaf);
}

async function allLeaf() {
  await pause();
  spin("allLeaf", 0.2);
}
async function throughAll() {
  await Promise.all([middle(allLeaf), pause(), middle(allLeaf)]);
}

async function settledLeaf() {
  await pause();
  spin("settledLeaf");
}
async function throughAllSettled() {
  await Promise.allSettled([middle(settledLeaf)]);
}

async function raceLeaf() {
  await pause();
  spin("raceLeaf");
}
async function throughRace() {
  await Promise.any([Promise.race([middle(raceLeaf), new Promise(() => {})])]);
}

async function* generatorLeaf() {
  for (let item = 0; item < 2; item++) {
    await pause();
    spin("generatorLeaf", 0.2);
    yield item;
  }
}
async function throughForAwait() {
  for await (const item of generatorLeaf());
}

async function returnedLeaf() {
  await pause();
  spin("returnedLeaf");
}
async function leavesNoFrame() {
  return middle(returnedLeaf);
}
async function throughReturn() {
  await leavesNoFrame();
}

async function rejectedLeaf() {
  try {
    await pause().then(() => Promise.reject(0));
  } catch {
    spin("rejectedLeaf");
  }
}
async function afterRejection() {
  await middle(rejectedLeaf);
}

async function sharedLeaf() {
  await pause();
  spin("sharedLeaf");
}
async function shared() {
  const work = middle(sharedLeaf);
  await Promise.all([middle(() => work), middle(() => work)]);
}

async function detachedLeaf() {
  await pause();
  spin("detachedLeaf");
}
async function detached() {
  middle(detachedLeaf);
  await pause();
}

async function loserLeaf() {
  await pause();
  spin("loserLeaf");
}
async function lostRace() {
  await Promise.race([middle(loserLeaf), null]);
}

async function handedOnLeaf() {
  await pause();
  spin("handedOnLeaf");
}
async function handedOn() {
  await new Promise((resolve) => middle(handedOnLeaf).then(() => resolve()));
}

async function deepLeaf() {
  await pause();
  spin("deepLeaf");
}
async function deep(levels = 200) {
  await (levels ? deep(levels - 1) : deepLeaf());
}

async function repeat(scene) {
  for (let round = 0; round < ROUNDS; round++) await scene();
}

async function main() {
  await null;
  const scenes = [plain, brief, throughThen, inCallback, throughAll, throughAllSettled, throughRace];
  scenes.push(throughForAwait, throughReturn, afterRejection, shared, detached, lostRace, handedOn, deep);
  await Promise.all(scenes.map(repeat));
}

if (isMainThread && process.argv[2] === "worker") new Worker(__filename);
else main();
