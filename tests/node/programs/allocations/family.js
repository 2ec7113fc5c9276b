// Allocates 40 MB and keeps it in each of this thread, a worker and a child.
"use strict";
const { execFileSync } = require("node:child_process");
const { Worker, isMainThread } = require("node:worker_threads");

globalThis.kept = [];

function fill() {
  for (let n = 0; n < 5000; n++) globalThis.kept.push(new Array(994));
}

const inMain = () => fill();
const inWorker = () => fill();
const inChild = () => fill();

if (!isMainThread) {
  inWorker();
} else if (process.argv[2]) {
  inChild();
} else {
  inMain();
  execFileSync(process.execPath, [__filename, "child"]);
  new Worker(__filename);
}
