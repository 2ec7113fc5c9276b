// Makes garbage, writes what Node itself saw of it to a file, and then waits to be killed.
// Arguments: that file, "main" or "worker", and optionally "attached", to wait for a line first.
const fs = require("node:fs");
const { PerformanceObserver, constants } = require("node:perf_hooks");
const { Worker, isMainThread } = require("node:worker_threads");

const [file, place, attached] = process.argv.slice(2);
const KINDS = {
  [constants.NODE_PERFORMANCE_GC_MINOR]: "minor",
  [constants.NODE_PERFORMANCE_GC_MAJOR]: "major",
};

function churn() {
  let kept = [];
  for (let i = 0; i < 1_500_000; i++) {
    kept.push({ i, inner: [i] });
    if (kept.length > 200_000) kept = [];
  }
  return kept;
}

async function work() {
  const zero = Number(process.hrtime.bigint()) / 1e6 - performance.now();
  const pauses = [];
  new PerformanceObserver((list) => {
    for (const { detail, startTime, duration } of list.getEntries()) {
      if (KINDS[detail.kind]) pauses.push({ kind: KINDS[detail.kind], start: zero + startTime, duration });
    }
  }).observe({ entryTypes: ["gc"] });
  globalThis.kept = [churn(), Buffer.alloc(64 << 20, 1)];
  gc();
  const { heapUsed, heapTotal } = process.memoryUsage();
  await new Promise((resolve) => setTimeout(resolve, 100));
  const tid = Number(fs.readlinkSync("/proc/thread-self").split("/").pop());
  fs.writeFileSync(`${file}.part`, JSON.stringify({ tid, pauses, heapUsed, heapTotal }));
  fs.renameSync(`${file}.part`, file);
}

setTimeout(() => process.exit(), 150_000);
if (isMainThread && place === "worker") {
  new Worker(__filename, { argv: process.argv.slice(2) });
} else if (attached) {
  churn();
  gc();
  console.log("ready");
  process.stdin.once("data", work);
} else {
  work();
}
