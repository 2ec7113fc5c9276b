// TypeScript checks its own declarations of the DOM and the standard library.
'use strict';

const { noteExit, repeat, requirePackage } = require('./harness.js');

const ts = requirePackage('typescript');

noteExit();
repeat(() => {
  const root = requirePackage.resolve('typescript/lib/lib.es2022.full.d.ts');
  const program = ts.createProgram([root], { noEmit: true, strict: true, types: [] });
  console.log(`${ts.getPreEmitDiagnostics(program).length} diagnostics`);
});
