// What the shop measures of itself, as the oracle for its profiles.
'use strict';

const { createInterface } = require('node:readline');

const HEARTBEAT_MS = 10;

// By name, each as [start, length] in milliseconds. Null while nothing is being measured.
let spans = null;

const now = () => performance.now();

function note(name, began) {
  if (spans) (spans[name] ??= []).push([began, now() - began]);
}

// A turn of the loop lies within two successive beats, so they bound each stall from above.
function startHeartbeat() {
  let last = now();
  return setInterval(() => {
    note('heartbeat', last);
    last = now();
  }, HEARTBEAT_MS);
}

// Obeys standard input until it ends: `begin` starts measuring, and `end` prints the result.
// The shop's periodic work, which `startTimer` starts, runs only between the two.
async function keep(startTimer) {
  let timers = [];
  let cpuBefore;
  for await (const command of createInterface({ input: process.stdin })) {
    if (command === 'begin') {
      spans = {};
      timers = [startHeartbeat(), startTimer()];
      cpuBefore = process.cpuUsage();
      console.log('{}');
    } else {
      const { user, system } = process.cpuUsage(cpuBefore);
      timers.forEach(clearInterval);
      const origin = Date.now() - now();
      console.log(JSON.stringify({ spans, origin, cpu_ms: (user + system) / 1000 }));
      spans = null;
    }
  }
  timers.forEach(clearInterval);
}

module.exports = { keep, note, now };
