// Gets stuck in the way that its argument names. Each thread that does first prints its Error.stack.
const { execSync } = require('child_process');
const cluster = require('cluster');
const { pbkdf2Sync } = require('crypto');
const fs = require('fs');
const { Worker, isMainThread } = require('worker_threads');

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) =>
  sites.filter((site) => site.getLineNumber()).map((site) => [site.getFileName(), site.getLineNumber()]);

function tell() {
  fs.writeSync(1, JSON.stringify({ pid: process.pid, stack: new Error().stack.slice(1).reverse() }) + '\n');
}

const NESTED = /^(a+)+$/;
const HOPELESS = 'a'.repeat(60) + 'b';

// Each is on one line, so that the line which tells is the one that is stuck.
const ways = {
  spin() { tell(); for (;;); },
  atomics() { tell(); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); },
  exec() { tell(); execSync('cat', { stdio: 'inherit' }); },
  hash() { tell(); pbkdf2Sync('word', 'salt', 2 ** 31 - 1, 64, 'sha512'); },
  read() { tell(); fs.readFileSync(process.argv[3], 'utf8'); },
  readBuffer() { tell(); fs.readFileSync(process.argv[3]); },
  firstMatch() { tell(); NESTED.test(HOPELESS); },
  laterMatch() { for (let i = 0; i < 9; i++) NESTED.test('a'); tell(); NESTED.test(HOPELESS); },
  deep() { descend(3000); },
  idle() { setTimeout(() => {}, 1e6); tell(); },
  collected() {
    if (isMainThread) new Worker(__filename, { argv: ['collected'] });
    process.title = 'api';
    require('v8').setFlagsFromString('--expose-gc');
    require('vm').runInNewContext('gc')();
    ways.spin();
  },
  family() {
    if (!isMainThread) ways.atomics();
    if (cluster.isWorker) ways.spin();
    new Worker(__filename, { argv: ['family'] });
    cluster.fork();
  },
};

function descend(depth) {
  return depth ? descend(depth - 1) + 1 : ways.spin();
}

function outer() {
  [process.argv[2]].forEach((way) => ways[way]());
}

setImmediate(outer);
