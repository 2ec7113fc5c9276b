// Spends time in a function called hot_NAME that no other thread has, and prints NAME and its pid.
'use strict';

const { writeSync } = require('node:fs');
const { workerData } = require('node:worker_threads');
const { budget } = require('../clock.js');

function hot(name) {
  const work = new Function(`return function hot_${name}() {
    let sum = 1;
    for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) % 1009;
    return sum;
  }`)();
  for (const spent = budget(160); !spent(); ) work();
  writeSync(1, `${name} ${process.pid}\n`);
}

module.exports = hot;
if (workerData || require.main === module) hot(workerData ?? process.argv[2]);
