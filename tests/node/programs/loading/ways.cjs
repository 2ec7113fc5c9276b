// Runs a function in each way that V8 can be given code. Files are written to the current folder.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const vm = require('node:vm');

globalThis.spin = require('./spin.cjs');

const code = (name) => `function ${name}() { spin(); }\n${name}();\n`;
const low = (name) => `// \u{1F600}\r\nfunction ${name}() {\r\n  '\u{1F600}', spin();\r\n}\r\n${name}();`;
const run = (text, options) => vm.runInThisContext(text, options);
const nowhere = (name) => path.resolve('nowhere', name);

function written(name, text) {
  fs.writeFileSync(name, text);
  return path.resolve(name);
}

// Error.stack has these right.
const page = written('page.html', `<p>\n\n<script>${code('inPage')}</script>\n<script>${low('lowInPage')}</script>`);
run(code('inPage'), { filename: page, lineOffset: 2, columnOffset: 8 });
run(low('lowInPage'), { filename: page, lineOffset: 5, columnOffset: 8 });
run(code('piece'), { filename: 'pieces', lineOffset: 20, columnOffset: 3 });
run(code('earlierPiece'), { filename: 'pieces', lineOffset: 4 });
run(`(() => {${code('leftShift')}})()`, { filename: nowhere('left.js'), columnOffset: -8 });
run(`(() => {\n\n${code('upShift')}})()`, { filename: nowhere('up.js'), lineOffset: -2, columnOffset: 5 });
vm.compileFunction(code('compiled'), ['a'], { filename: nowhere('c.js'), lineOffset: 7, columnOffset: 2 })();
run(`${code('renamed')}//# sourceURL=new.js`, { filename: 'old.js', lineOffset: 7, columnOffset: 2 });
(0, eval)(`//@ sourceURL=first.js\n${low('evaluated')}`);
(0, eval)(`${code('quoted')}//# sourceURL=real.js\n\`\n//# sourceURL=quoted.js\n\``);
new Function('a', `${code('constructed')}//# sourceURL=made.js`)();
require(written('shebang.cjs', `#!/usr/bin/env node\r\n${low('afterShebang')}`));

// For these it counts what is not in the file.
require(written('bom.cjs', `\ufeff${code('afterBom')}`));
run(Module.wrap(code('wrapped')), { filename: written('wrapped.js', code('wrapped')) })();
new Function(`${low('fromFile')}\n//# sourceURL=${written('function.js', low('fromFile'))}`)();

const filename = nowhere('module.mjs');
const module_ = new vm.SourceTextModule(code('inModule'), { identifier: filename, lineOffset: 3, columnOffset: 4 });
module_.link(() => {}).then(() => module_.evaluate());
