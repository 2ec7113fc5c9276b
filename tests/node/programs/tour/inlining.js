'use strict';

const { PLAIN, scene } = require('../scene.js');
const { leaf, mid } = require('./inlinees.js');

function top(subject) {
  return mid(subject) - 3;
}

function ping(subject, depth) {
  if (depth > 0) return pong(subject, depth) + 1;
  let sum = subject.x;
  for (let i = 0; i < 200000; i++) sum = (sum * 31 + i) % 1009;
  return sum;
}

function pong(subject, depth) {
  return ping(subject, depth - 1) + 1;
}

function optimize(outer, inner, call) {
  for (const each of [outer, ...inner]) %PrepareFunctionForOptimization(each);
  call(PLAIN);
  call(PLAIN);
  %OptimizeFunctionOnNextCall(outer);
  call(PLAIN);
}

function rally(subject) {
  return ping(subject, 1);
}

%NeverOptimizeFunction(scene);
%NeverOptimizeFunction(rally);
optimize(top, [mid, leaf], top);
scene('inlined', top);
optimize(ping, [pong], rally);
scene('self-inlined', rally);
