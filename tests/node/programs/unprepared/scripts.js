// Code that is no CommonJS file.
'use strict';

const { compileFunction, runInNewContext, runInThisContext } = require('node:vm');
const { hold } = require('./stage.js');

const source = (name, scene) => `(function ${name}(hold) { hold(''); return (() =>
  hold('${scene}') + 1)();
})`;

module.exports = async function scripts() {
  (0, eval)(source('evaluated', 'eval'))(hold);
  (0, eval)(`${source('labelled', 'sourceURL')}\n//# sourceURL=labelled.js`)(hold);
  new Function('hold', '\n  return hold("Function") + 1;')(hold);
  const shifted = { filename: '/nowhere/shifted.js', lineOffset: 100, columnOffset: 7 };
  runInThisContext(`(function shifted(hold) { return hold('offsets') + 1; })`, shifted)(hold);
  runInNewContext(source('apart', 'context'), {}, '/nowhere/context.js')(hold);
  compileFunction('\n  return hold("wrapped") + 1;', ['hold'], { filename: '/nowhere/wrapped.js' })(hold);
  runInThisContext(source('größe', 'latin1'), '/nowhere/é.js')(hold);
  runInThisContext(source('計算𠮷', 'utf16'), '/nowhere/😀, x.js')(hold);
  (await import('./module.mjs')).inModule();
};
