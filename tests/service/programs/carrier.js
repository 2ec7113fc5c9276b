// A slow upstream service. Prints its loopback port, and serves until standard input ends.
'use strict';

const { createServer } = require('node:http');

const DELAY_MS = 200;

const server = createServer((request, response) => {
  setTimeout(() => response.end('{"cents": 490}'), DELAY_MS);
});
// An idle connection that it closed could be one that a stalled shop is just about to use.
server.keepAliveTimeout = 0;
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.resume().on('end', () => process.exit());
