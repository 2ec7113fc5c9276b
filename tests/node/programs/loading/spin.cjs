// spin() burns some CPU time, and prints where Error.stack says that it was called from.
'use strict';

const { readFileSync, writeSync } = require('node:fs');

const ticks = () => Number(readFileSync('/proc/thread-self/stat', 'latin1').split(') ').at(-1).split(' ')[11]);

module.exports = function spin() {
  const caller = new Error().stack.split('\n')[2];
  const [, name, file, line, column] = /at (?:\S+\.)?(\w+) .*?\(?([^( ]*):(\d+):(\d+)\)$/.exec(caller) ?? [];
  writeSync(1, `${JSON.stringify({ name, file, line: Number(line), column: Number(column) })}\n`);
  for (const end = ticks() + 5; ticks() < end; ) for (let i = 0; i < 1e5; i++);
};
