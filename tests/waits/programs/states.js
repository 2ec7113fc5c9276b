// Polls and blocks, each for a millisecond or two at a time, and prints its own account of that.
const fs = require('node:fs');

const cell = new Int32Array(new SharedArrayBuffer(4));
let blocked = 0;
let turns = 0;

function briefWait() {
  const start = performance.now();
  Atomics.wait(cell, 0, 0, 0.8);
  blocked += performance.now() - start;
}

(function turn() {
  briefWait();
  for (const start = performance.now(); performance.now() - start < 0.5; );
  if (++turns < 500) return setTimeout(turn, 3);
  const [running, queued] = fs.readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ');
  const { idle } = performance.eventLoopUtilization();
  console.log(JSON.stringify({ idle, blocked, running: running / 1e6, queued: queued / 1e6 }));
})();
