// Hard uses of promises, which must go as they do without a promise hook. The argument names one.
"use strict";
const { AsyncLocalStorage, createHook } = require("node:async_hooks");
const { promiseHooks, writeHeapSnapshot } = require("node:v8");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");
const vm = require("node:vm");

const pause = () => new Promise(setImmediate);

// Gives the order in which all kinds of promise job ran.
async function medley(freeze = Object.freeze) {
  const order = [];
  const step = (name) => (value) => (order.push(name), value);
  class Sub extends Promise {}
  function Foreign(executor) {
    executor(step("foreign resolve"), step("foreign reject"));
  }
  async function* items() {
    try {
      yield await 1;
      yield Promise.resolve(2);
    } finally {
      await pause();
      order.push("closed");
    }
  }
  async function leaf(levels) {
    await (levels ? leaf(levels - 1) : null);
    order.push(`leaf ${levels}`);
    return new Array(200).fill(levels);
  }
  const odd = leaf(0);
  odd.constructor = { [Symbol.species]: Foreign };
  odd.then(step("odd"));
  const [queued, unstarted, frozen] = [items(), items(), freeze(leaf(1))];
  const cycle = leaf(0).then(() => cycle);
  const settled = await Promise.allSettled([
    leaf(3).then(step("then")).finally(step("finally")),
    Sub.resolve(leaf(1)).then(step("subclass").bind(null)),
    { then: (resolve) => resolve(step("thenable")(1)) },
    leaf(0).then(new Proxy(step("proxy"), {})).then(JSON.stringify).then(class {}),
    Promise.any([Promise.reject(1), leaf(2)]),
    Promise.race([leaf(2), leaf(0)]),
    ...[queued.next(), queued.next(), queued.return(leaf(0)), queued.next()],
    unstarted.return(leaf(1)),
    ...[frozen, frozen.then(step("frozen")), cycle],
  ]);
  for await (const item of [leaf(0), 1]) order.push(typeof item);
  for await (const item of items()) break;
  const error = await leaf(0).then(() => new Error());
  order.push(error.stack.includes("async medley"), Reflect.ownKeys(frozen).filter((key) => typeof key === "string"));
  return [...order, ...settled.map((each) => each.status)].join();
}

async function rounds(count) {
  const orders = new Set();
  for (let round = 0; round < count; round++) {
    orders.add(await medley());
    if (round % 10 === 0) globalThis.gc?.();
  }
  return [...orders];
}

const scenes = {
  medley: () => rounds(100),

  async workers() {
    const start = (workerData) => new Worker(__filename, { workerData });
    const told = (worker) => new Promise((resolve) => worker.once("message", resolve));
    const endless = start("endless");
    await told(endless);
    return [await endless.terminate(), await Promise.all([1, 2].map(() => told(start("medley"))))];
  },

  async endless() {
    await null;
    parentPort.postMessage("in a job");
    for (;;);
  },

  async ownHooks() {
    const counts = { init: 0, settled: 0, before: 0, after: 0, promiseResolve: 0 };
    const counting = (...names) => Object.fromEntries(names.map((x) => [x, () => void counts[x]++]));
    // These come before any await, or they would also be told of its promise. See docs/inside.md.
    const stop = promiseHooks.createHook(counting("init", "settled", "before", "after"));
    const hook = createHook(counting("promiseResolve")).enable();
    const storage = new AsyncLocalStorage();
    // Node's async_hooks fail on a frozen promise.
    const withStore = async () => (await medley((promise) => promise), storage.getStore());
    const kept = await storage.run("kept", withStore);
    stop();
    hook.disable();
    return [kept, { ...counts }, await storage.run("again", withStore)];
  },

  async rejections() {
    const events = [];
    process.on("unhandledRejection", (reason) => events.push(`unhandled ${reason}`));
    process.on("rejectionHandled", () => events.push("handled"));
    const fails = async (reason) => Promise.reject(await reason);
    const late = fails("late");
    Promise.all([fails("first"), fails("second")]);
    await pause();
    await late.catch(() => {});
    await pause();
    return events;
  },

  async overflow() {
    const dive = async () => void (await dive());
    return dive().catch((error) => error.name);
  },

  async contexts() {
    await null;
    const context = vm.createContext({ log: [] }, { microtaskMode: "afterEvaluate" });
    const run = (body) => vm.runInContext(`(async () => { await 1; ${body} })()`, context, { timeout: 2000 });
    run("log.push(await 2)");
    try {
      vm.runInContext("(async () => { await 1; for (;;); })()", context, { timeout: 50 });
    } catch (error) {
      context.log.push(error.code);
    }
    return [context.log, await rounds(2)];
  },

  async inspected() {
    const session = new (require("node:inspector/promises").Session)();
    session.connect();
    await session.post("Profiler.enable");
    await session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
    await session.post("Debugger.enable");
    await session.post("Debugger.setAsyncCallStackDepth", { maxDepth: 8 });
    const lineNumber = 28;
    await session.post("Debugger.setBreakpointByUrl", { urlRegex: "awaits.js", lineNumber, condition: "false" });
    const [orders] = await Promise.all([rounds(5), pause().then(() => writeHeapSnapshot("/dev/null"))]);
    return orders;
  },
};

if (isMainThread) scenes[process.argv[2]]().then((result) => console.log("survived", JSON.stringify(result)));
else scenes[workerData]().then((result) => parentPort.postMessage(result));
