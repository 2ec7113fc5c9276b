// The subject never changes in the loop, so its check, two calls deep, is made once ahead of it.
'use strict';

const { PLAIN, probe } = require('../scene.js');
const { readX, twiceX } = require('./inlinees.js');

function sumInLoop(subject, count) {
  let sum = 0;
  for (let i = 0; i < count; i++) {
    sum += twiceX(subject);
  }
  return sum;
}

for (const each of [readX, twiceX, sumInLoop]) %PrepareFunctionForOptimization(each);
sumInLoop(PLAIN, 10);
sumInLoop(PLAIN, 10);
%OptimizeFunctionOnNextCall(sumInLoop);
sumInLoop(PLAIN, 10);
sumInLoop(probe('hoisted'), 10);
