// What the benchmark programs share: their packages, their length and their own clock.
'use strict';

const { writeFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { join } = require('node:path');

const requirePackage = createRequire(join(__dirname, '../../tests/package.json'));

// Runs at least once. The first argument is a number of rounds, or of seconds if it ends in "s".
async function repeat(round) {
  const amount = process.argv[2];
  const spent = (rounds) => (amount.endsWith('s') ? process.uptime() : rounds);
  let rounds = 0;
  do await round();
  while (spent(++rounds) < parseFloat(amount));
}

function noteExit() {
  process.on('exit', () => writeFileSync('exited', `${process.hrtime.bigint()} ${process.uptime()}`));
}

module.exports = { noteExit, repeat, requirePackage };
