// Spins in two threads, in functions whose callers are known, and obeys lines on its input.
'use strict';

const { writeFileSync } = require('node:fs');
const { Worker, isMainThread } = require('node:worker_threads');

function burn(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum + Math.sqrt(i)) % 1e9;
  return sum;
}

function workerLoop(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum + Math.cbrt(i)) % 1e9;
  return sum;
}

function outerCaller() {
  return burn(1e6) + 1;
}

function obey(line) {
  const [order, argument] = line.split(' ');
  if (order === 'exit') {
    console.log('last words');
    process.exit(Number(argument));
  }
  if (order === 'stubborn') process.on('SIGINT', () => console.log('not leaving'));
  console.log(`did ${order} in ${process.stdout.columns} columns`);
}

if (isMainThread) {
  if (process.argv.includes('worker')) new Worker(__filename);
  require('node:readline').createInterface({ input: process.stdin, terminal: false }).on('line', obey);
  console.log(`\x1b[31mready\x1b[0m, on a terminal: ${Boolean(process.stdout.isTTY)}`);
  writeFileSync('pid', `${process.pid} ${process.ppid}\n`);
  setInterval(outerCaller, 20);
} else {
  setInterval(workerLoop, 20, 1e5);
}
// A failed test must not leave it behind.
setTimeout(() => process.exit(99), 600e3);
