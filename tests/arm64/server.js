// Does one thing for each kind of measurement, in a function of its own.
const { execFileSync } = require('node:child_process');
const { setTimeout: pause } = require('node:timers/promises');

const kept = [];

function burns(milliseconds) {
  const end = process.cpuUsage().user + 1000 * milliseconds;
  let sum = 0;
  while (process.cpuUsage().user < end) for (let i = 0; i < 20000; i++) sum += i % 7;
  return sum;
}
function allocates() {
  for (let i = 0; i < 3000; i++) kept[i % 500] = new Array(2000).fill(i);
}
function sleeps() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
}
function spawns() {
  execFileSync('sleep', ['1.5']);
}
async function awaits() {
  await pause(1500);
  burns(200);
}
async function handles() {
  await awaits();
  allocates();
  sleeps();
  spawns();
}
handles();
