'use strict';

const { Worker } = require('node:worker_threads');

const script = require.resolve('./hot.js');

new Worker(script, { workerData: 'worker1' });
new Worker(script, { workerData: 'worker2' });
new Worker(script, { workerData: 'worker_same_flags', execArgv: process.execArgv });
new Worker(script, { workerData: 'worker_no_flags', execArgv: [] });
