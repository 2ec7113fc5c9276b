// Needs --max-opt=0, --expose-gc, and --stress-compaction to make each collection move bytecode.
'use strict';

const { scene } = require('./scene.js');

function b(subject) {
  let first = subject.x, second = 2, third = 3;
  for (let i = 0; i < 100000; i++) {
    first = (first * 31 + i) % 1009;
    second = (second * 31 + i) % 1009;
    third = (third * 31 + i) % 1009;
  }
  return first + second + third;
}

function a(subject) {
  return b(subject) + 1;
}

for (let round = 0; round < 6; round++) {
  scene('interpreted', a, 80);
  gc();
}
