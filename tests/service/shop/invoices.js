'use strict';

const { execFile, execFileSync } = require('node:child_process');
const { promisify } = require('node:util');
const { note, now } = require('./journal.js');

// Stands for a converter to PDF.
const CONVERT = ['-c', `sleep ${(process.env.HOLD_MS ?? 120) / 1000}; echo "invoice $0"`];

function renderInvoice(id) {
  const began = now();
  const invoice = execFileSync('sh', [...CONVERT, id]);
  note('renderInvoice', began);
  return invoice;
}

async function renderInvoiceAsync(id) {
  const began = now();
  const converting = promisify(execFile)('sh', [...CONVERT, id]);
  note('renderInvoiceAsync', began);
  return (await converting).stdout;
}

module.exports = { renderInvoice, renderInvoiceAsync };
