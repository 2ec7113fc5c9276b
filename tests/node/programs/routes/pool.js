// node pool.js MS: two routes give the thread pool the same kind of work at once, and two give it
// others, for so much CPU time in all. The digests differ, so a native stack shows whose job it is.
// Jobs are few and long, since the callers of only so many a second are read.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const { promisify } = require("node:util");
const zlib = require("node:zlib");
const { listen, load, pause } = require("./work");

const ROUNDS = 3;
const pbkdf2 = promisify(crypto.pbkdf2);
const noise = crypto.randomBytes(200000).toString("hex");
const room = Buffer.alloc(32 << 20, 1);
fs.writeFileSync("hollow", "");
fs.truncateSync("hollow", room.length);

async function hashShort() {
  await pause(1);
  await pbkdf2("a", "b", 60000, 20, "sha1"); // queues sha1
}

async function hashLong() {
  await pause(1);
  await pbkdf2("a", "b", 30000, 64, "sha512"); // queues sha512
}

async function awaitsHashLong() {
  await hashLong(); // awaits sha512
}

function compress() {
  return new Promise((resolve) => zlib.gzip(noise, resolve)); // queues gzip
}

let file;
async function readLarge() {
  await (file ??= await fs.promises.open("hollow")).read(room, 0, room.length, 0); // queues reads
}

function cpuMillis() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

const handlers = { "/sha1": hashShort, "/sha512": awaitsHashLong, "/gzip": compress, "/file": readLarge };
listen(async (request, response) => {
  const until = cpuMillis() + process.argv[2] / ROUNDS;
  do await handlers[request.url.split("?")[0]]();
  while (cpuMillis() < until);
  response.end();
}).then((server) => load(server, Object.keys(handlers).map((path) => `GET ${path}`), ROUNDS));
