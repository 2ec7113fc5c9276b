// Sends requests to server.js over a fixed number of connections, then stops it.
'use strict';

const { existsSync, readFileSync } = require('node:fs');
const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const { repeat } = require('./harness.js');

const CONNECTIONS = 8;
const STEPS_IN_A_ROUND = 100;
const ORDER = JSON.stringify(Array.from({ length: 20 }, (_, id) => ({ id, name: `item ${id}` })));

const agent = new http.Agent({ keepAlive: true, maxSockets: CONNECTIONS });

function send(port, path, body) {
  const method = body ? 'POST' : 'GET';
  const headers = body ? { 'content-type': 'application/json' } : {};
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port, path, method, headers, agent };
    const request = http.request(options, (response) => {
      if (response.statusCode !== 200) reject(new Error(`${path}: ${response.statusCode}`));
      response.resume().on('end', resolve);
    });
    request.on('error', reject).end(body);
  });
}

async function visit(port) {
  for (let step = 0; step < STEPS_IN_A_ROUND; step++) {
    await send(port, `/items/${step}`);
    await send(port, `/search?text=${step}`);
    await send(port, '/orders', ORDER);
  }
}

async function main() {
  while (!existsSync('port')) await sleep(10);
  const port = Number(readFileSync('port', 'utf8'));
  await repeat(() => Promise.all(Array.from({ length: CONNECTIONS }, () => visit(port))));
  await send(port, '/stop', '{}');
  agent.destroy();
}

// A server that ends by itself leaves nothing to do, and its own status tells whether it failed.
main().catch((error) => {
  if (!['ECONNRESET', 'ECONNREFUSED', 'EPIPE'].includes(error.code)) throw error;
  process.exit();
});
