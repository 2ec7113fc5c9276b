// node -r probe.js ...: stops a program at random moments. Stop N notes V8's own stack and spins in
// a function named stop_N. After the last, this writes stops.json and ends the program.
//
// The program's text is not touched, so V8 compiles and inlines it as ever. interrupter.js has V8
// interrupt it, which happens at the next function entry or loop, in whichever tier is running.
'use strict';

const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
// Loaded now, since a stop may fall inside the lazy loading of the global.
const { performance } = require('node:perf_hooks');
const { runInThisContext } = require('node:vm');
const { Worker } = require('node:worker_threads');

const plan = JSON.parse(readFileSync('plan.json', 'utf8'));
// A longer step of the clock may have been spent off the CPU, where no sample is due.
const LONGEST_STEP_MS = 0.05;

const stops = [];
const places = new Map();
const mapped = new Map();

function callSites(above) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = (_, sites) => sites;
  Error.stackTraceLimit = Infinity;
  const holder = {};
  Error.captureStackTrace(holder, above);
  const sites = holder.stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  // V8 gives only text while the program is formatting a stack of its own.
  return Array.isArray(sites) ? sites : [];
}

// Builtins have no line, and a function that awaits is not on the thread's stack.
function isScript(site) {
  return site.getLineNumber() && !site.isAsync() && !site.getFileName()?.startsWith('wasm:');
}

function hasSourceMap(site) {
  const file = site.getFileName();
  if (!mapped.has(file)) mapped.set(file, existsSync(`${file}.map`));
  return mapped.get(file);
}

function placeOf(site) {
  const place = JSON.stringify([
    site.getFunctionName() ?? '',
    site.getScriptNameOrSourceURL() ?? '',
    site.getEnclosingLineNumber(),
    site.getEnclosingColumnNumber(),
    site.getLineNumber(),
  ]);
  if (!places.has(place)) places.set(place, places.size);
  return places.get(place);
}

function spin() {
  for (let left = plan.spin_ms, last = performance.now(); left > 0; ) {
    const now = performance.now();
    if (now - last < LONGEST_STEP_MS) left -= now - last;
    last = now;
  }
}

// Says whether this stop counts. An idle thread has no stack, and a source map changes every name.
function stop(caller) {
  const sites = callSites(caller).filter(isScript);
  const isUsable = sites.length > 0 && !sites.some(hasSourceMap);
  stops.push(isUsable ? sites.map(placeOf).reverse() : null);
  if (isUsable) spin();
  return isUsable;
}

function linesOf(file) {
  const path = file.replace(/^file:\/\//, '');
  if (existsSync(path)) return readFileSync(path, 'utf8').split('\n');
  return process.binding('natives')[file.replace(/^node:/, '')]?.split('\n');
}

function finish() {
  const texts = new Map();
  const described = [...places.keys()].map((place) => {
    const [name, file, startLine, startColumn, line] = JSON.parse(place);
    if (!texts.has(file)) texts.set(file, linesOf(file));
    const header = texts.get(file)?.[startLine - 1]?.slice(startColumn - 1).split('(', 1)[0];
    return [name, file, startLine, startColumn, header ?? null, line];
  });
  writeFileSync('stops.json', JSON.stringify({ places: described, stops }));
  process.exit(0);
}

// Each function is kept, as most of a program's are. Code that dies at once is another benchmark.
const spinners = [];
function spinner(number) {
  const text = `(stop) => function stop_${number}() { return stop(stop_${number}); }`;
  return (spinners[number] = runInThisContext(text, `stop_${number}.js`)(stop));
}

globalThis.stackProbe = { spinner, finish };
new Worker(join(__dirname, 'interrupter.js'), { workerData: plan, execArgv: [] });
