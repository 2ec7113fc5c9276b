'use strict';

const { pbkdf2Sync } = require('node:crypto');
const { scene } = require('../scene.js');

function deriveKey() {
  return pbkdf2Sync('password', 'salt', 20000, 64, 'sha512');
}

const kept = [];

function litter() {
  for (let i = 0; i < 20000; i++) kept[i] = { index: i, items: [i, i] };
}

const DOCUMENT = JSON.stringify(Array(20).fill('long enough to be copied by libc '.repeat(200)));

function compareParsed(a, b) {
  return JSON.parse(DOCUMENT).length * (a - b);
}

// A newer V8 compiles the sorting of a short array into its caller, and then no builtin runs.
const NUMBERS = Array.from({ length: 40 }, (_, index) => (index * 7) % 40);

function sortParsing() {
  return NUMBERS.slice().sort(compareParsed);
}

scene('callback', deriveKey, 300);
scene('garbage', litter, 300);
scene('sort', sortParsing);
