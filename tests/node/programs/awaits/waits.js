// Times its own awaits, and prints for each scene the number of its waits, and the least and the most
// milliseconds that they can have taken. The two differ where the thread is held up at an await.
"use strict";
const { readFile } = require("node:fs/promises");
const { createServer } = require("node:http");

const waits = [];
const now = () => performance.now();
let lastFired;
const sleep = (ms) => new Promise((resolve) => setTimeout(() => resolve(void (lastFired = now())), ms));

// Times on either side of what is left of this job, which is to end at an await or a return.
function mark() {
  const moment = { before: now() };
  queueMicrotask(() => (moment.after = now()));
  return moment;
}

function note(name, start, end = { before: lastFired, after: now() }) {
  waits.push({ name, start, end });
}

function totals() {
  const timed = {};
  for (const { name, start, end } of waits) {
    const entry = (timed[name] ??= { least: 0, most: 0, count: 0 });
    entry.least += end.before - start.after;
    entry.most += end.after - start.before;
    entry.count++;
  }
  return { ...timed, short: { least: short.ms, most: short.ms, count: short.count } };
}

function spin(ms) {
  for (const end = now() + ms; now() < end; );
}

let starting, innerStarted;
async function query(name, ms) {
  const waiting = sleep(ms);
  const since = mark();
  if (starting) note(starting, innerStarted, since), (starting = null);
  await waiting; // query
  note(name, since);
}

async function twoAwaits() {
  const [soon, later] = [sleep(80), sleep(220)];
  let since = mark();
  await soon; // first
  note("first", since);
  spin(10);
  since = mark();
  await later; // second
  note("second", since);
}

async function inLoop() {
  for (let id = 0; id < 10; id++) await query("inLoop", 15); // loop
}

async function atOnce() {
  await Promise.all(Array.from({ length: 10 }, () => query("atOnce", 30)));
}

async function oneOfMany() {
  await query("oneOfMany", 10);
  await query("oneOfMany", 10);
}

async function manyCalls() {
  await Promise.all(Array.from({ length: 10 }, oneOfMany));
}

let innerEnded;
async function returnsPromise() {
  await query("beforeReturn", 80);
  spin(20);
  const later = sleep(120);
  innerEnded = mark();
  return later;
}
async function afterReturn() {
  await returnsPromise(); // returned
  note("returned", innerEnded);
}

async function sibling() {
  await query("sibling", 80);
  innerEnded = mark();
}
async function slowestOfAll() {
  await Promise.all([sibling(), sleep(200)]); // slowest
  note("slowest", innerEnded);
}

async function beforeInner() {
  const both = sleep(80).then(() => query("later", 80));
  starting = "earlier";
  innerStarted = mark();
  await both; // earlier
}

async function timesOut() {
  const race = Promise.race([query("loser", 250), sleep(80)]);
  const since = mark();
  await race; // timeout
  note("timeout", since);
  await sleep(200);
}

async function rejected() {
  const failing = sleep(80).then(() => Promise.reject(0));
  const since = mark();
  try {
    await failing; // rejected
  } catch {
    note("rejected", since);
  }
}

async function* pages() {
  for (let page = 0; page < 4; page++) yield await query("pages", 20);
}
async function readsPages() {
  for await (const page of pages()) spin(5);
}

function lines() {
  let left = 4;
  const next = () => sleep(5).then(() => ({ done: left-- === 0 }));
  return { [Symbol.asyncIterator]: () => ({ next }) };
}
async function readsLines() {
  for await (const line of lines()) spin(1);
  // Here the iterator has awaits of its own.
  let left = 4;
  const next = async () => (await query("lines", 5), { done: left-- === 0 });
  for await (const line of { [Symbol.asyncIterator]: () => ({ next }) }) spin(1);
}
async function savesLines() {
  for await (const line of lines()) await query("saves", 5);
}
// With so many registers, its instructions are of the wide kind.
const names = Array.from({ length: 200 }, (_, index) => `v${index}`);
const readsWidely = eval(`(async function readsWidely() {
  let ${names.map((name) => `${name} = now()`)};
  for await (const line of lines()) spin(1);
  return [${names}];
})`);

// Far more than are recorded one by one, and so many that a delay at one of them is lost in the sum.
const short = { ms: 0, count: 0 };
async function shortWait() {
  const waiting = new Promise(setImmediate);
  const since = now();
  await waiting; // short
  short.ms += now() - since;
  short.count++;
}
async function shortWaits() {
  for (let round = 0; round < 100; round++) await Promise.all(Array.from({ length: 500 }, shortWait));
  await sleep(110);
}

async function fetches() {
  const server = createServer((_, response) => sleep(300).then(() => response.end()));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const url = `http://127.0.0.1:${server.address().port}/`;
  await fetch(url);
  const answer = fetch(url);
  const since = mark();
  await answer; // fetch
  note("fetch", since);
  server.close();
  server.closeAllConnections();
}

async function readsFile() {
  await readFile(__filename);
}

async function main() {
  await null;
  const scenes = [twoAwaits, inLoop, atOnce, manyCalls, afterReturn, slowestOfAll, beforeInner];
  scenes.push(timesOut, rejected, readsPages, shortWaits, fetches, readsFile);
  scenes.push(readsLines, savesLines, readsWidely);
  for (const scene of scenes) await scene(); // scenes
  console.log(JSON.stringify(totals()));
}

main();
