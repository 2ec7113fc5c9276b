// Reads a month of hourly access logs and prints the routes that cost the server most time.
'use strict';

const { createHash } = require('node:crypto');
const { gunzipSync } = require('node:zlib');
const { hourlyLogs } = require('./archive.js');
const { Traffic } = require('./traffic.js');
const { parseTable } = require('./table.js');

function readLog(compressed, checksum) {
  const bytes = gunzipSync(compressed);
  checksum.update(bytes);
  return parseTable(bytes.toString());
}

function main() {
  const traffic = new Traffic();
  const checksum = createHash('sha256');
  for (const compressed of hourlyLogs(30 * 24)) {
    traffic.addAll(readLog(compressed, checksum));
  }
  console.log(`${traffic.requests} requests, checksum ${checksum.digest('hex').slice(0, 12)}`);
  for (const { route, seconds, p99 } of traffic.costliest(3)) {
    console.log(`${route.padEnd(24)} ${seconds.toFixed(0).padStart(6)} s, p99 ${p99} ms`);
  }
}

main();
