// Ends from a turn of its loop with a large heap, after one major collection of its own.
const { isMainThread, Worker } = require("worker_threads");

if (isMainThread && process.argv[2] === "worker") {
  new Worker(__filename);
} else {
  globalThis.kept = [Buffer.alloc(1e6)];
  for (let i = 0; i < 500_000; i++) kept.push({ i, list: [i] });
  setTimeout(() => {
    gc();
    setTimeout(() => {
      const busyUntil = performance.now() + 150;
      while (performance.now() < busyUntil);
      require("fs").writeSync(1, `${process.hrtime.bigint()}`);
      process.exit();
    }, 300);
  }, 300);
}
