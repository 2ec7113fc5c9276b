// Compiles scripts whose names and texts are each of V8's kinds of string.
'use strict';

const vm = require('node:vm');
const { Worker, isMainThread } = require('node:worker_threads');

const pad = `/* ${'filler, '.repeat(20_000)} */`;
const texts = {
  flat: '(function flat() { return "\\\\ , \t \r\n \x7f \xe9 \0"; })()'.replace(/\r\n/, ''),
  rope: `${pad}(function rope() {})()${pad}`,
  slice: `${pad}(function slice() {})();${pad}`.slice(pad.length),
  twoByte: '(function twoByte() { return "\u4e2d\u{1f600}\ud800"; })()\u2028',
  external: Buffer.from(`${pad.repeat(8)}(function external() {})()`).toString('latin1'),
  empty: '',
};
for (const [kind, text] of Object.entries(texts)) {
  vm.runInThisContext(text, { filename: `${__dirname}/${kind}, \u4e2d.js` });
  (0, eval)(`${text}\n// evaluated`);
}
new Function('made', 'return made')();

// Its text is never parsed, and so never made flat.
const cachedData = new vm.Script(`${pad}1 + ${texts.twoByte}`).createCachedData();
new vm.Script(`${pad}1 + ${texts.twoByte}`, { cachedData, filename: 'cached.js' }).runInThisContext();

if (isMainThread) new Worker(__filename);
