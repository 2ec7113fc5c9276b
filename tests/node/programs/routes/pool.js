// Two routes that give the thread pool the same kind of work at once, and two that give it others.
// The digests differ, so a native stack shows whose job it is.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const { promisify } = require("node:util");
const zlib = require("node:zlib");
const { listen, load, pause } = require("./work");

const pbkdf2 = promisify(crypto.pbkdf2);
const noise = crypto.randomBytes(200000).toString("hex");
const file = `${process.cwd()}/large`;
fs.writeFileSync(file, Buffer.alloc(8 << 20));

async function hashShort() {
  await pause(1);
  await pbkdf2("a", "b", 60000, 20, "sha1"); // queues sha1
}

async function hashLong() {
  await pause(1);
  await pbkdf2("a", "b", 10000, 64, "sha512"); // queues sha512
}

async function awaitsHashLong() {
  await hashLong(); // awaits sha512
}

function compress() {
  return new Promise((resolve) => zlib.gzip(noise, resolve)); // queues gzip
}

async function readLarge() {
  await fs.promises.readFile(file); // queues reads
}

const handlers = { "/sha1": hashShort, "/sha512": awaitsHashLong, "/gzip": compress, "/file": readLarge };
listen(async (request, response) => {
  // By the clock, since processors differ tenfold at hashing.
  const until = performance.now() + 80;
  do await handlers[request.url.split("?")[0]]();
  while (performance.now() < until);
  response.end();
}).then((server) => load(server, Object.keys(handlers).map((path) => `GET ${path}`), 25));
