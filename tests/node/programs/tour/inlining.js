'use strict';

const { PLAIN, scene } = require('../scene.js');
const { leaf, mid } = require('./inlinees.js');

function top(subject) {
  return mid(subject) - 3;
}

function ping(subject, depth, rounds) {
  if (depth > 0) return pong(subject, depth, rounds) + 1;
  let sum = subject.x;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1009;
  return sum;
}

function pong(subject, depth, rounds) {
  return ping(subject, depth - 1, rounds) + 1;
}

function optimize(outer, inner, call) {
  for (const each of [outer, ...inner]) %PrepareFunctionForOptimization(each);
  call(PLAIN);
  call(PLAIN);
  %OptimizeFunctionOnNextCall(outer);
  call(PLAIN);
}

function rally(subject, rounds = 200000) {
  return ping(subject, 1, rounds);
}

%NeverOptimizeFunction(scene);
%NeverOptimizeFunction(rally);
optimize(top, [mid, leaf], top);
scene('inlined', top);
// A long warm-up would start a compilation in the background, and V8 would then wait for that one.
optimize(ping, [pong], (subject) => rally(subject, 10));
scene('self-inlined', rally);
