// Keeps 50 MB among garbage, and then ends. Its arguments: leak, cache or lru; MB of garbage; the end.
// Beyond some 900 MB in all, a recorder that lags gets fewer samples, and too few of what is kept.
"use strict";
const [manner, garbageMB, ending] = process.argv.slice(2);

// Each array takes 1,000 bytes with its elements.
const [LENGTH, KEPT] = [119, 50_000];
const kept = [];
const sink = [null];
const nothing = new Int32Array(new SharedArrayBuffer(4));

function garbage() {
  sink[0] = new Array(LENGTH);
}

function keep(place) {
  kept[place] = new Array(LENGTH);
}

const ENDINGS = {
  exit: () => process.exit(3),
  throw: () => JSON.parse("{"),
  kill: () => (globalThis.gc(), process.kill(process.pid, "SIGKILL")),
};

const rounds = garbageMB * 1000;
const everyOne = rounds / KEPT;
for (let round = 0; round < rounds; round++) {
  garbage();
  if (manner === "leak" && round % everyOne === 0) keep(round / everyOne);
  if (manner === "cache" && round < KEPT) keep(round);
  if (manner === "lru" && round % 2 === 0) keep((round / 2) % KEPT);
  // Readings are spread over the time, most of which would otherwise go into filling a cache.
  if (manner === "cache" && round >= KEPT && round % 1000 === 0) Atomics.wait(nothing, 0, 0, 0.5);
}
ENDINGS[ending]?.();
