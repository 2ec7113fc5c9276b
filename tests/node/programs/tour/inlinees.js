'use strict';

// é😀😀 Each emoji is two UTF-16 units and four bytes, so a wrong unit moves all that follows.
function leaf(subject) {
  let sum = subject.x;
  for (let i = 0; i < 200000; i++) sum = (sum * 31 + i) % 1009;
  return sum;
}

function mid(subject) {
  return /* 😀😀😀 é */ leaf(subject) * 2;
}

function readX(subject) {
  return /* 😀 */ subject.x + 1;
}

function twiceX(subject) {
  return readX(subject) * 2;
}

module.exports = { leaf, mid, readX, twiceX };
