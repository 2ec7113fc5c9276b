// What the shop measures of itself, as the oracle for its profiles.
'use strict';

const { createInterface } = require('node:readline');

const HEARTBEAT_MS = 10;

// Lengths in milliseconds, by name. Null while nothing is being measured.
let lengths = null;

const now = () => performance.now();

function note(name, began) {
  if (lengths) (lengths[name] ??= []).push(now() - began);
}

// A turn of the loop lies within two successive beats, so they bound each stall from above.
function startHeartbeat() {
  let last = now();
  return setInterval(() => {
    note('heartbeat', last);
    last = now();
  }, HEARTBEAT_MS);
}

// Obeys standard input: `begin` starts measuring, `end` prints the result, and closing it stops.
// The shop's periodic work, which `startTimer` starts, runs only while it is measured.
function keep(startTimer, stop) {
  let timers = [];
  let cpuBefore;
  const commands = createInterface({ input: process.stdin });
  commands.on('line', (command) => {
    if (command === 'begin') {
      lengths = {};
      timers = [startHeartbeat(), startTimer()];
      cpuBefore = process.cpuUsage();
      console.log('{}');
    } else {
      const { user, system } = process.cpuUsage(cpuBefore);
      timers.forEach(clearInterval);
      console.log(JSON.stringify({ lengths, cpu_ms: (user + system) / 1000 }));
      lengths = null;
    }
  });
  commands.on('close', () => {
    timers.forEach(clearInterval);
    stop();
  });
}

module.exports = { keep, note, now };
