// What a scene needs to be judged. tests/support/scenes.py is the other side, in the working folder.
'use strict';

const { appendFileSync, existsSync, writeFileSync } = require('node:fs');
const { runInThisContext } = require('node:vm');
const { threadId } = require('node:worker_threads');
const { budget } = require('../clock.js');

const MILLIS = Number(process.env.SCENE_MILLIS ?? 60);
const nothing = new Int32Array(new SharedArrayBuffer(4));
const spinners = [];

// Returns once the recorder has caught up.
function pause() {
  const file = `paused.${process.pid}.${threadId}`;
  writeFileSync(file, '');
  while (existsSync(file)) Atomics.wait(nothing, 0, 0, 10);
}

function finish() {
  writeFileSync('finished', '');
  pause();
}

function repeat(work, millis = MILLIS) {
  for (const spent = budget(millis); !spent(); ) work();
}

function callers() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: Infinity });
  const holder = {};
  Error.captureStackTrace(holder, hold);
  const sites = holder.stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return sites
    .filter((site) => site.getLineNumber() && !site.isAsync() && !site.getFileName()?.startsWith('wasm:'))
    .map((site) => [
      site.getFunctionName(),
      site.getScriptNameOrSourceURL()?.replace('file://', '') ?? null,
      site.getLineNumber(),
      site.getColumnNumber(),
    ])
    .reverse();
}

// Notes V8's own stack, and spins on top of it in a function named held_NAME.
function hold(name) {
  if (!name) return 0;
  appendFileSync('answers.jsonl', `${JSON.stringify({ name, stack: callers() })}\n`);
  const text = `(repeat) => function held_${name}() { repeat(Math.random); }`;
  spinners.push(runInThisContext(text, `held_${name}.js`)(repeat));
  spinners.at(-1)();
  return 0;
}

module.exports = { finish, hold, pause, repeat };
