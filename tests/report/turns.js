// One long turn of each kind, one after another. Prints how long each function took, in ms.
'use strict';

const { execFileSync } = require('node:child_process');
const { stat } = require('node:fs');
const { createServer, get } = require('node:http');
const { MessageChannel } = require('node:worker_threads');

// Longer than a machine holds the recorder up, or a turn could pass unseen.
const TURN_MS = 350;

const took = {};
const cpuMs = () => process.cpuUsage().user / 1000;
const pause = () => new Promise((resolve) => setTimeout(resolve, 20));

function compute() {
  let sum = 0;
  const [end, cpuEnd] = [performance.now() + TURN_MS, cpuMs() + 120];
  while (performance.now() < end || cpuMs() < cpuEnd) {
    for (let i = 0; i < 1e5; i++) sum = (sum + i) % 997;
  }
  return sum;
}

function runChild() {
  execFileSync('sleep', [String(TURN_MS / 1000)]);
}

// Returns a callback that does the work, and then goes on.
function timed(cause, work, done) {
  return function callback() {
    const began = performance.now();
    work();
    took[cause] = performance.now() - began;
    done();
  };
}

const steps = {
  timer: (done) => setTimeout(timed('timer', runChild, done), 1),
  immediate: (done) => setImmediate(timed('immediate', compute, done)),
  io: (done) => stat(__filename, timed('io', compute, done)),
  message(done) {
    const { port1, port2 } = new MessageChannel();
    port1.once('message', timed('message', compute, done));
    port2.postMessage(1);
  },
  request(done) {
    const server = createServer(timed('request', compute, () => server.closeAllConnections()));
    server.listen(0, '127.0.0.1', () => {
      const options = { host: '127.0.0.1', port: server.address().port, agent: false };
      get(options).on('error', () => server.close(done));
    });
  },
};

(async () => {
  for (const step of Object.values(steps)) {
    await pause();
    await new Promise(step);
  }
  await pause();
  console.log(JSON.stringify(took));
})();
