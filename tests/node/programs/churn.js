// node churn.js COUNT: compiles that many functions and keeps none. Then it runs a function that
// it loaded at the start, and says what its hidden files take on the disk.
'use strict';
const fs = require('fs');
const { budget } = require('./clock.js');

const veteran = new Function(`
  return function veteran(spent) {
    while (!spent()) for (let i = 0; i < 1e4; i++);
  }`)();
const padding = `/*${'x'.repeat(1000)}*/`;
const count = Number(process.argv[2]);
let made = 0;

function hiddenFiles() {
  const paths = fs.readdirSync('/proc/self/fd').map((fd) => `/proc/self/fd/${fd}`);
  return paths.filter((path) => fs.existsSync(path) && /v8-journal/.test(fs.readlinkSync(path)));
}

function finish(triesLeft) {
  const { size, blocks } = fs.statSync(hiddenFiles()[0]);
  if (blocks * 512 > size / 2 && triesLeft && !process.argv[3]) {
    return setTimeout(finish, 100, triesLeft - 1);
  }
  console.error(`journal ${size} ${blocks * 512}`);
  do veteran(budget(200));
  while (process.argv[3]);
}

(function round() {
  for (let i = 0; i < 500; i++) new Function('a', `${padding}return a * ${made++}`)(2);
  gc();
  if (made < count) setImmediate(round);
  else finish(600);
})();
