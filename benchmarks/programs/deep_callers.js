// node deep_callers.js SECONDS DEPTH TURN_MS SHAPE: four callers take turns above one recursion.
// Only `leafN`, at its bottom, shows that `callerN` is the true one. SHAPE says what else differs:
//   equal     nothing: every frame between them has the same address and the same bytes
//   argument  an object that is passed down
//   unequal   the size of the callers' frames
'use strict';

const [seconds, depth, turnMs] = process.argv.slice(2, 5).map(Number);
const shape = process.argv[5];
const state = new Int32Array(2);
const CALLER = 0;
const STEPS = 1;

const shared = { state, descend, pad };
const make = (source) => new Function('shared', `const { state, descend, pad } = shared; return ${source}`)(shared);
const numbers = [0, 1, 2, 3];
const leaves = numbers.map((n) =>
  make(`function leaf${n}() {
    let sum = ${n};
    for (let i = state[${STEPS}]; i > 0; i--) sum = (sum + i) % 1009;
    return sum;
  }`),
);
const callers = numbers.map((n) =>
  make(`function caller${n}(frames, token) { return pad(${shape === 'unequal' ? n : 0}, frames, token) + 1; }`),
);

function pad(more, frames, token) {
  return (more ? pad(more - 1, frames, token) : descend(frames, token)) + 1;
}

function descend(frames, token) {
  return frames > 1 ? descend(frames - 1, token) + token.one : leaves[state[CALLER]]();
}

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;

function takeTurns() {
  const constant = { one: 1 };
  let stepsInAMs = 1e5;
  const start = process.cpuUsage();
  for (let turns = 0, steps = 0, used = 0; used < seconds * 1000; turns++) {
    state[CALLER] = (state[CALLER] + 1 + Math.floor(3 * random())) % 4;
    steps += state[STEPS] = 2 * random() * turnMs * stepsInAMs;
    callers[state[CALLER]](depth, shape === 'argument' ? { one: 1 } : constant);
    used = process.cpuUsage(start).user / 1000;
    if (used > 20) stepsInAMs = steps / used;
  }
}

takeTurns();
