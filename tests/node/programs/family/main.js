// Starts Node in every usual way.
'use strict';

const { execFileSync, execSync, fork, spawn, spawnSync } = require('node:child_process');
const cluster = require('node:cluster');
const hot = require('./hot.js');

const script = require.resolve('./hot.js');
const node = process.execPath;
const options = { stdio: 'inherit' };

if (cluster.isPrimary) {
  hot('main');
  spawnSync(node, [script, 'spawn_sync'], options);
  execFileSync(node, [script, 'exec_file_sync'], options);
  execSync(`'${node}' '${script}' shell; true`, options);
  spawn(node, [script, 'spawn'], { ...options, cwd: '/' });
  fork(script, ['fork']);
  fork(script, ['fork_no_flags'], { execArgv: [] });
  cluster.fork();
  cluster.fork();
  require('./workers.js');
} else {
  hot(`cluster${cluster.worker.id}`);
  if (cluster.worker.id === 1) execSync(`node '${script}' grandchild`, options);
  cluster.worker.disconnect();
}
