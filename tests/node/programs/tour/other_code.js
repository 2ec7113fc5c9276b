'use strict';

const { runInThisContext } = require('node:vm');
const { scene } = require('../scene.js');

const source = (name) => `(function ${name}(subject) {
  let sum = subject.x;
  for (let i = 0; i < 200000; i++) sum = (sum * 31 + i) % 1009;
  return sum;
})`;

scene('eval', (0, eval)(source('evaluated')), 300);
scene('vm', runInThisContext(source('virtual'), { filename: 'nowhere/relative.js' }), 300);

function matchSlowly() {
  return /^(a+)+b$/.test('a'.repeat(18));
}

scene('regexp', matchSlowly);

// (func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
// (func $enter (export "enter") (param i32) (call $spin (local.get 0)))
const sized = (...bytes) => [bytes.length, ...bytes];
const text = (string) => sized(...Buffer.from(string));
const spin = sized(0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b);
const enter = sized(0, 0x20, 0, 0x10, 0, 0x0b);
const binary = [
  [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  [1, ...sized(1, 0x60, 1, 0x7f, 0)],
  [3, ...sized(2, 0, 0)],
  [7, ...sized(1, ...text('enter'), 0, 1)],
  [10, ...sized(2, ...spin, ...enter)],
  [0, ...sized(...text('name'), 1, ...sized(2, 0, ...text('spin'), 1, ...text('enter')))],
];
const wasm = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(binary.flat())));

function callWasm() {
  wasm.exports.enter(2000000);
}

scene('wasm', callWasm);
