// Scenes that make Buffers, and print how many bytes Node itself says that each site took.
const crypto = require("node:crypto");
const fs = require("node:fs");
const zlib = require("node:zlib");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

const MB = 1 << 20;
const kept = (globalThis.kept = []);
const text = "x".repeat(100_000);

// The second collection waits for the first one's sweeper.
function settled() {
  gc();
  gc();
  return process.memoryUsage().arrayBuffers;
}

function times(count, make) {
  for (let turn = 0; turn < count; turn++) kept.push(make());
}

function zeroed() {
  return Buffer.alloc(3000); // zeroed's line
}
function unsafe() {
  return Buffer.allocUnsafeSlow(50_000); // unsafe's line
}
function pooled() {
  return Buffer.allocUnsafe(200); // pooled's line
}
function typed() {
  return new Float64Array(MB / 4); // typed's line
}
function shared() {
  return new SharedArrayBuffer(70_000); // shared's line
}
function encoded() {
  return Buffer.from(text); // encoded's line
}
function read() {
  return fs.readFileSync("data"); // read's line
}
function random() {
  return crypto.randomBytes(40_000); // random's line
}
function unzipped() {
  return zlib.gunzipSync(globalThis.zipped); // unzipped's line
}

function remember() {
  kept.push(Buffer.alloc(20_000)); // remember's line
}
function discard() {
  return Buffer.allocUnsafeSlow(800_000).length;
}
// Two sites that take turns, in a round of exactly the sampler's mean interval.
function quarter() {
  return new ArrayBuffer(32 << 10);
}
function rest() {
  return new ArrayBuffer(96 << 10);
}
function lend() {
  return new ArrayBuffer(MB);
}

function leak() {
  const before = settled();
  for (let turn = 0; turn < 2500; turn++) {
    remember();
    discard();
  }
  return { remember: settled() - before, discard: 2500 * 800_000 };
}

const scenes = {
  ways() {
    fs.writeFileSync("data", text);
    globalThis.zipped = zlib.gzipSync(text.slice(0, 16_000));
    const sizes = {};
    const counts = [10_000, 600, 150_000, 15, 400, 300, 300, 700, 2000];
    for (const make of [zeroed, unsafe, pooled, typed, shared, encoded, read, random, unzipped]) {
      const before = settled();
      times(counts.shift(), make);
      sizes[make.name] = settled() - before;
    }
    return sizes;
  },
  turns() {
    for (let turn = 0; turn < 12_000; turn++) globalThis.last = [quarter(), rest()];
    return { quarter: 12_000 * (32 << 10), rest: 12_000 * (96 << 10) };
  },
  leak,
  deep(depth = 2000) {
    if (depth) return { ...scenes.deep(depth - 1) };
    // Too few to be thinned, so each weighs what it is.
    for (let turn = 0; turn < 900; turn++) discard();
    return { discard: 900 * 800_000 };
  },
  // Nothing of the program's runs between the last collection and the kill.
  killed() {
    const sizes = leak();
    fs.writeSync(1, JSON.stringify(sizes));
    globalThis.dying = Array.from({ length: 100 }, lend);
    globalThis.dying = null;
    gc();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
    process.kill(process.pid, "SIGKILL");
  },
  async pipe() {
    const before = settled();
    const child = spawn("head", ["-c", 400 * MB, "/dev/zero"]);
    child.stdout.on("data", (chunk) => kept.push(chunk));
    await once(child, "close");
    return { all: settled() - before };
  },
  // The worker's buffers move here, where a quarter of them stay.
  async transfer() {
    const worker = new Worker(__filename);
    for (let turn = 0; turn < 80; turn++) {
      worker.postMessage("more");
      const [buffer] = await once(worker, "message");
      if (turn >= 60) kept.push(buffer);
    }
    settled();
    worker.postMessage("end");
    await once(worker, "exit");
    return { made: 80 * MB, kept: 20 * MB };
  },
};

if (isMainThread) {
  Promise.resolve(scenes[process.argv[2]]()).then((sizes) => console.log(JSON.stringify(sizes)));
} else {
  parentPort.on("message", (word) => {
    if (word === "end") return parentPort.close();
    const buffer = lend();
    parentPort.postMessage(buffer, [buffer]);
  });
}
