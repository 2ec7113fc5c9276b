// Rollup bundles the sources of Terser, and Terser minifies the bundle.
'use strict';

const { dirname, join } = require('node:path');
const { noteExit, repeat, requirePackage } = require('./harness.js');

const { rollup } = requirePackage('rollup');
const { minify } = requirePackage('terser');

noteExit();
repeat(async () => {
  const input = join(dirname(requirePackage.resolve('terser/package.json')), 'main.js');
  const bundle = await rollup({ input, logLevel: 'silent' });
  const { output } = await bundle.generate({ format: 'es' });
  const { code } = await minify(output[0].code, { module: true, compress: false });
  console.log(`${code.length} characters`);
});
