// The thread that interrupts the program for probe.js. The inspector delivers a request by one of
// V8's interrupts. Its debugger, which would throw optimized code away, stays off.
'use strict';

const { Session } = require('node:inspector/promises');
const { workerData: plan } = require('node:worker_threads');

const MAIN_CONTEXT = 1;
// Lets the last stop be read like any other. What survives an exit is not judged here.
const LINGER_MS = 300;

const nothing = new Int32Array(new SharedArrayBuffer(4));
const session = new Session();

let state = plan.seed;
function random() {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return state / 2 ** 32;
}

// Native code calls the function, so no frame of ours stands between it and the program's.
async function call(functionDeclaration) {
  const request = { functionDeclaration, executionContextId: MAIN_CONTEXT };
  const { result, exceptionDetails } = await session.post('Runtime.callFunctionOn', request);
  if (exceptionDetails) throw new Error(result.description);
  return result.value;
}

async function main() {
  // An awaited reply does not keep a thread alive.
  setInterval(() => {}, 1000);
  session.connectToMainThread();
  for (let number = 0, made = 0; made < plan.stops; number++) {
    Atomics.wait(nothing, 0, 0, 2 * plan.gap_ms * random());
    if (await call(`stackProbe.spinner(${number})`)) made++;
  }
  Atomics.wait(nothing, 0, 0, LINGER_MS);
  await call('stackProbe.finish');
}

main();
