// Prints what a program can see of how it was started, deoptimizes, and fails.
'use strict';

const { readFileSync, readdirSync } = require('node:fs');

function read(subject) {
  return subject.x;
}

for (let i = 0; i < 3e6; i++) read({ x: i });
read({ y: 0, x: 'other' });

const { argv, argv0, execArgv, execPath, title } = process;
const input = readFileSync(0, 'utf8');
console.log({ argv, argv0, execArgv, execPath, title, input, files: readdirSync('.') });
console.log(process.env.NODE_OPTIONS, process.env.PATH, Object.keys(require.cache));
console.error('on stderr');
process.exitCode = 3;
