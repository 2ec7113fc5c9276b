// Things that the hooks of --async must neither break nor change. The argument picks one.
const asyncHooks = require('async_hooks');
const childProcess = require('child_process');
const crypto = require('crypto');
const fs = require('fs');
const http = require('http');
const { promisify } = require('util');
const { Worker, isMainThread, parentPort } = require('worker_threads');
const zlib = require('zlib');

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function* pieces(count) {
  for (let n = 0; n < count; n++) yield await { n, filler: new Array(500).fill(n) };
}

// Promises, callbacks and the thread pool, in requests that overlap.
async function serve(rounds) {
  const server = http.createServer(async (request, response) => {
    let sum = 0;
    for await (const piece of pieces(20)) sum += piece.n;
    const [key, packed] = await Promise.all([
      promisify(crypto.pbkdf2)(request.url, 'salt', 10, 4, 'sha256'),
      promisify(zlib.gzip)(request.url),
      fs.promises.stat(__filename),
    ]);
    setImmediate(() => response.end(`${sum} ${key.toString('hex')} ${zlib.gunzipSync(packed)}`));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const get = (path) => new Promise((resolve) => {
    http.get({ host: '127.0.0.1', port: server.address().port, path }, (reply) => reply.on('data', resolve));
  });
  const digest = crypto.createHash('sha1');
  for (let n = 0; n < rounds; n++) digest.update((await Promise.all([get(`/a/${n}`), get('/b')])).join());
  server.close();
  server.closeAllConnections();
  return digest.digest('hex');
}

const scenes = {
  serves: async () => console.log(await serve(15)),

  async looksAtItself() {
    console.log(process.execArgv, Object.keys(require.cache), module.children, Reflect.ownKeys(globalThis).length);
    console.log(process.env.NODE_OPTIONS, process.eventNames(), Error.stackTraceLimit, process.getActiveResourcesInfo());
    await serve(1);
    const promise = pause(1).then(() => 7);
    console.log(Reflect.ownKeys(promise), await promise, promise);
    // After a timer, Node's frames below ours depend on whether another timer was due.
    await fs.promises.stat('.');
    const timer = setTimeout(() => {});
    console.log(Reflect.ownKeys(timer), asyncHooks.executionAsyncId(), new Error().stack);
  },

  async hasHooksOfItsOwn() {
    const storage = new asyncHooks.AsyncLocalStorage();
    const seen = new Set();
    const hook = asyncHooks.createHook({ init: (id, type) => seen.add(type) }).enable();
    let settled = 0;
    const stop = require('v8').promiseHooks.onSettled(() => settled++);
    console.log(await storage.run('mine', async () => [await serve(2), storage.getStore()]));
    hook.disable();
    stop();
    console.log([...seen].sort(), settled > 0);
  },

  async throwsInCallbacks() {
    process.on('uncaughtException', (error) => console.log('caught', error.message));
    process.on('unhandledRejection', (error) => console.log('rejected', error.message));
    setTimeout(() => { throw new Error('timer'); });
    await pause(20);
    await new Promise((resolve) => fs.stat('.', () => { resolve(); throw new Error('pool'); }));
    Promise.reject(new Error('promise'));
    await pause(20);
    const domain = require('domain').create().on('error', (error) => console.log('domain', error.message));
    domain.run(() => setImmediate(() => { throw new Error('immediate'); }));
    console.log(await serve(1));
  },

  async overflowsItsStack() {
    const steps = { promise: () => Promise.resolve().then(() => {}), tick: () => process.nextTick(() => {}), timer: () => clearTimeout(setTimeout(() => {})) };
    for (const [name, step] of Object.entries(steps)) {
      const descend = () => (step(), descend(), 1);
      try { descend(); } catch (error) { console.log(name, error.name); }
      // Not a timer: an overflow inside setTimeout can leave Node's list of timers unscheduled.
      await new Promise(setImmediate);
    }
  },

  // Some end by themselves, and some are ended with jobs in the pool.
  async hasWorkers() {
    if (!isMainThread) {
      parentPort.postMessage(await serve(2));
      if (process.argv[3] === 'endless') for (;;) await Promise.all([serve(1), promisify(crypto.scrypt)('a', 'b', 8)]);
      return;
    }
    for (const [how, options] of [['ends', {}], ['endless', { execArgv: [], env: {} }], ['endless', {}], ['ends', {}]]) {
      const worker = new Worker(__filename, { argv: ['hasWorkers', how], stdout: true, ...options });
      worker.on('message', (digest) => (console.log(digest), how === 'endless' && setTimeout(() => worker.terminate(), 20)));
      console.log('worker', await new Promise((resolve) => worker.on('exit', resolve)));
    }
    console.log(childProcess.execFileSync(process.execPath, [__filename, 'serves'], { encoding: 'utf8' }));
  },

  async floodsThePool() {
    const sizes = Array.from({ length: 10000 }, () => fs.promises.stat(__filename));
    // They all finish before any callback runs.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
    console.log(new Set((await Promise.all(sizes)).map((each) => each.size)).size);
  },

  async sizesThePoolLate() {
    const threads = () => fs.readdirSync('/proc/self/task').length;
    const before = threads();
    process.env.UV_THREADPOOL_SIZE = 9;
    await fs.promises.stat('.');
    console.log(threads() - before);
  },
};

Promise.resolve(scenes[process.argv[2]]()).then(() => console.log('survived'));
