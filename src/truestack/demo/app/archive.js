// Stands in for a folder of compressed logs. The same requests come out on every run.
'use strict';

const { gzipSync } = require('node:zlib');

const REQUESTS_IN_AN_HOUR = 1500;
const PATHS = ['/health', '/users/#', '/users/#/orders', '/orders/#/items/#', '/search'];
const STATUSES = [200, 200, 200, 200, 304, 404, 500];

let state = 1;

function random(limit) {
  state = (state * 48271) % 2147483647;
  return state % limit;
}

function request() {
  const kind = random(PATHS.length);
  const path = PATHS[kind].replaceAll('#', random(100000));
  const status = STATUSES[random(STATUSES.length)];
  return [path, status, random(50000), 1 + random(1 + random(400 * kind + 20))].join('\t');
}

function writeLog() {
  const lines = Array.from({ length: REQUESTS_IN_AN_HOUR }, request);
  return gzipSync(['path\tstatus\tbytes\tmillis', ...lines].join('\n'));
}

function* hourlyLogs(hours) {
  const day = Array.from({ length: 24 }, writeLog);
  for (let hour = 0; hour < hours; hour++) yield day[hour % day.length];
}

module.exports = { hourlyLogs };
