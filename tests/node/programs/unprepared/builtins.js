'use strict';

const { hold, repeat } = require('./stage.js');

const DOCUMENT = JSON.stringify(Array.from({ length: 3000 }, (_, index) => ({ index })));

function parseOften() {
  repeat(() => JSON.parse(DOCUMENT));
}

// Its first run is interpreted, and the later ones are compiled.
function matchOften() {
  const nested = /^(a+)+é$/;
  for (let i = 0; i < 3; i++) nested.test('a');
  repeat(() => nested.test('a'.repeat(16)));
}

module.exports = function builtins() {
  [2, 1].sort(function compare() { return hold('sort'); });
  JSON.parse('1', function revive() { return hold('reviver'); });
  new (class Shape { constructor() { this.sides = hold('constructor'); } })();
  (function* steps() { yield hold('generator'); })().next();
  parseOften();
  matchOften();
};
