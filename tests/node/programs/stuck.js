'use strict';

function validate(text) {
  return /^(a+)+b$/.test(text);
}

require('node:fs').writeSync(1, `${process.pid}\n`);
validate('a'.repeat(60));
