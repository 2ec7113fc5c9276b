'use strict';

const { scene } = require('../scene.js');

function bar(a, b) {
  return a + b;
}

function start() {
  let sum = 0;
  for (let i = 0; i < 20000; i++) {
    sum = bar.call(null, sum, 1);
    sum = bar.apply(null, [sum, -1, 'surplus']);
  }
  return sum;
}

function startCaller() {
  return start() + 1;
}

// Optimized, the loop would be left with no calls at all.
%NeverOptimizeFunction(start);
scene('call', startCaller, 300);

function bottom(subject) {
  let sum = subject.x;
  for (let i = 0; i < 2000000; i++) sum = (sum * 31 + i) % 1009;
  return sum;
}

function descend(subject, depth) {
  return depth > 1 ? descend(subject, depth - 1) + 1 : bottom(subject);
}

scene('recursion', function recurse100(subject) {
  return descend(subject, 100);
});
