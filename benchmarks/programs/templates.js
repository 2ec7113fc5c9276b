// node templates.js COUNT [serve]: compiles that many functions, as a template engine does, and
// keeps none. With `serve`, it then makes the file `ready`, and works a little now and then.
'use strict';

const { writeFileSync } = require('node:fs');
const { setImmediate: nextTurn } = require('node:timers/promises');

function compile(id) {
  return new Function('rows', `let size = 0; while (rows--) size += rows % ${id + 2}; return size;`);
}

async function main() {
  for (let id = 0; id < Number(process.argv[2]); id++) {
    compile(id)(50);
    if (id % 400 === 0) await nextTurn();
  }
  if (process.argv[3] === 'serve') {
    const page = compile(0);
    setInterval(() => page(2e6), 20);
    writeFileSync('ready', '');
  }
}

main();
