// The one set of promise hooks that our scripts share, and their end when the recording has ended.
"use strict";
const native = require("native");
const { promiseHooks } = require("node:v8");

// As `Kind` in pipeline/hooks/ring.py.
const STARTED = 3;
const FAILED = 4;
const JOBS_BETWEEN_CHECKS = 4096;

const wanted = { init: undefined, before: undefined, after: undefined, settled: undefined };
const stoppers = [];
let jobsLeft = JOBS_BETWEEN_CHECKS;

// Takes what v8.promiseHooks.createHook does. Hooks run in the order in which they were given, and
// must not throw, which would end the program.
function onPromise(hooks) {
  for (const [name, second] of Object.entries(hooks)) {
    const first = wanted[name];
    wanted[name] = first ? both(first, second) : second;
  }
}

function both(first, second) {
  return function runBoth(promise, parent) {
    first(promise, parent);
    second(promise, parent);
  };
}

// For when nobody reads our records any more, as after `record --duration`.
function onStop(stopper) {
  stoppers.push(stopper);
}

// Call it now and then, outside any promise hook.
function stopIfAbandoned() {
  if (--jobsLeft > 0) return;
  jobsLeft = JOBS_BETWEEN_CHECKS;
  if (native.isAbandoned()) while (stoppers.length) stoppers.pop()();
}

function reportFailure(error) {
  native.writeText(FAILED, 0, 0, 0, 0, `${error?.message}`);
}

function start() {
  if (Object.values(wanted).some(Boolean)) onStop(promiseHooks.createHook(wanted));
  native.write(STARTED, 0, 0, 0, 0);
}

module.exports = { onPromise, onStop, stopIfAbandoned, reportFailure, start };
