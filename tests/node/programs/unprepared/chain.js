'use strict';

const { hold } = require('./stage.js');

// é😀😀 Each emoji is two UTF-16 units and four bytes, so a wrong unit moves all that follows.
function inner(name, rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1009;
  return hold(name) + sum;
}

function middle(name, rounds) {
  return /* 😀 é */ inner(name, rounds) * 2;
}

function outer(name, rounds) {
  return middle(name, rounds) - 3;
}

module.exports = { inner, middle, outer };
