// node -r gate.js ...: holds a program back until the file `go` exists, so that a profiler can attach.
'use strict';

const { existsSync, writeFileSync } = require('node:fs');

if (require('node:worker_threads').isMainThread) {
  const { uptime } = process;
  const arrived = uptime();
  const nothing = new Int32Array(new SharedArrayBuffer(4));
  writeFileSync('waiting', '');
  while (!existsSync('go')) Atomics.wait(nothing, 0, 0, 10);
  // The programs time themselves, and the wait is no part of their work.
  const waited = uptime() - arrived;
  process.uptime = () => uptime() - waited;
}
