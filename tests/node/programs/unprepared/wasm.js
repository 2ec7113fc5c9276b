'use strict';

const { hold, repeat } = require('./stage.js');

// (import "js" "back" (func $back))
// (func (export "enter") (call $back))
// (func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const sized = (...bytes) => [bytes.length, ...bytes];
const text = (string) => sized(...Buffer.from(string));
const enter = sized(0, 0x10, 0, 0x0b);
const spin = sized(0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b);
const binary = [
  [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  [1, ...sized(2, 0x60, 0, 0, 0x60, 1, 0x7f, 0)],
  [2, ...sized(1, ...text('js'), ...text('back'), 0, 0)],
  [3, ...sized(2, 0, 1)],
  [7, ...sized(2, ...text('enter'), 0, 1, ...text('spin'), 0, 2)],
  [10, ...sized(2, ...enter, ...spin)],
];

function back() {
  hold('wasm');
}

module.exports = function wasm() {
  const compiled = new WebAssembly.Module(new Uint8Array(binary.flat()));
  const { exports } = new WebAssembly.Instance(compiled, { js: { back } });
  exports.enter();
  repeat(function callWasm() { exports.spin(5e6); });
};
