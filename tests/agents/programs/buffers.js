// Hard uses of ArrayBuffers. Each scene prints what would differ if their allocator did.
const { createHash } = require("node:crypto");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const SIZES = [0, 1, 65, 4096, 70_000, 131_072, 3_000_000];

function attempt(make) {
  try {
    return make().byteLength;
  } catch (error) {
    return error.name;
  }
}

const scenes = {
  contents() {
    const hash = createHash("sha256");
    for (let turn = 0; turn < 40; turn++)
      for (const size of SIZES) {
        Buffer.allocUnsafeSlow(size).fill(0xaa);
        hash.update(new Uint8Array(size)).update(new Uint8Array(new SharedArrayBuffer(size)));
        hash.update(structuredClone(Buffer.alloc(size, turn)));
        const buffer = new Uint8Array(size).fill(turn).buffer;
        hash.update(new Uint8Array(buffer.transfer?.(size * 2) ?? buffer));
      }
    gc(), gc();
    const before = process.memoryUsage().arrayBuffers;
    globalThis.kept = new ArrayBuffer(5_000_000);
    console.log(hash.digest("hex"), process.memoryUsage().arrayBuffers - before);
  },
  limits() {
    console.log(attempt(() => new ArrayBuffer(2 ** 52)));
    console.log(attempt(() => new SharedArrayBuffer(2 ** 52)));
    // It allocates again at each depth on the way out of an overflow.
    let made = 0;
    const descend = () => {
      try {
        descend();
      } catch (error) {
        if (new ArrayBuffer(200_000) && ++made < 50) throw error;
      }
    };
    descend();
    console.log(made);
  },
  // Buffers outlive their workers, which end in every way, while other threads free theirs.
  async workers() {
    const ends = ["return", "exit", "throw", "terminate"];
    const run = async (end) => {
      const worker = new Worker(__filename, { workerData: end }).on("error", () => {});
      const exited = new Promise((resolve) => worker.on("exit", resolve));
      // Its error may come before its message.
      const buffers = await new Promise((resolve) => worker.once("message", resolve));
      if (end === "terminate") worker.terminate();
      return [await exited, buffers];
    };
    for (let round = 0; round < 2; round++) {
      for (const [status, buffers] of await Promise.all(ends.map(run)))
        console.log(status, buffers.map((buffer) => new Uint8Array(buffer).at(-1)).join());
      gc();
    }
  },
};

if (isMainThread) {
  Promise.resolve(scenes[process.argv[2]]()).then(() => console.log("survived"));
} else {
  for (let turn = 0; turn < 2000; turn++) Buffer.allocUnsafeSlow(140_000);
  const buffers = SIZES.map((size) => new Uint8Array(size).fill(7).buffer);
  parentPort.postMessage(buffers, buffers);
  if (workerData === "exit") process.exit(3);
  if (workerData === "throw") setImmediate(() => missing());
  while (workerData === "terminate") Buffer.allocUnsafeSlow(140_000);
}
