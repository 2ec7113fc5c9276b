// node deep_parser.js SECONDS: TypeScript parses expressions that are nested 100 to 200 deep.
'use strict';

const ts = require('./harness').requirePackage('typescript');

const WRAPPERS = [['g(', ')'], ['[', ']'], ['({ k: ', ' })'], ['(', ') * 2']];

function nested(depth) {
  let text = `[${'a.b(c + 1), '.repeat(500)}]`;
  for (let level = 0; level < depth; level++) {
    const [open, close] = WRAPPERS[(level * level + depth) % WRAPPERS.length];
    text = `${open}${text}${close}`;
  }
  return `x = ${text};`;
}

function parseAll(texts, seconds) {
  const start = process.cpuUsage();
  for (let round = 0; process.cpuUsage(start).user / 1e6 < seconds; round++) {
    ts.createSourceFile('nested.js', texts[round % texts.length], ts.ScriptTarget.Latest);
  }
}

parseAll([100, 133, 166, 200].map(nested), Number(process.argv[2]));
