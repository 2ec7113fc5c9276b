// node large_script.js MEGABYTES: runs one script of that size, which is mostly data, as a bundle
// with inlined assets is.
'use strict';

const { runInThisContext } = require('node:vm');

const line = `// ${'0123456789abcdef'.repeat(6)}\n`;
const data = line.repeat((Number(process.argv[2]) * 1e6) / line.length);
const work = 'function work() { let s = 0; for (let i = 0; i < 1e8; i++) s = (s + i) % 1009; }';
runInThisContext(`${data}${work}\nwork();`, { filename: 'large.js' });
