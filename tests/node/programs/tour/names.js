'use strict';

const { runInThisContext } = require('node:vm');
const { scene } = require('../scene.js');

for (const name of require('./odd_names.json')) {
  const source = `({ ${JSON.stringify(name)}(subject) {
    let sum = subject.x;
    for (let i = 0; i < 200000; i++) sum = (sum * 31 + i) % 1009;
    return sum;
  } })`;
  scene(name, runInThisContext(source, { filename: '/odd, file é😀.js' })[name], 70);
}
