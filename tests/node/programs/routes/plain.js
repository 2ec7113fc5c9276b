// node plain.js SCENE [ARGUMENT]: servers without a framework, which load themselves.
"use strict";
const { AsyncLocalStorage, AsyncResource } = require("node:async_hooks");
const { execFileSync } = require("node:child_process");
const { channel, tracingChannel } = require("node:diagnostics_channel");
const { pbkdf2 } = require("node:crypto");
const { existsSync, writeFileSync } = require("node:fs");
const http = require("node:http");
const http2 = require("node:http2");
const { Worker, isMainThread } = require("node:worker_threads");
const { burner, handlerFor, listen, load, pause, send } = require("./work");

const [forA, forB, forC] = ["forA", "forB", "forC"].map(burner);
const isA = (request) => request.url.startsWith("/a");
const BOTH = ["GET /a/{N}", "GET /b/{N}"];

function promiseHandler() {
  const [handleA, handleB] = ["forA", "forB"].map(handlerFor);
  return async (request, response) => response.end(await (isA(request) ? handleA : handleB)());
}

// One callback runs everybody's work.
function sharedQueue(wrap) {
  const queue = [];
  const drain = () => queue.splice(0).forEach((work) => work());
  return listen((request, response) => {
    const work = () => ((isA(request) ? forA : forB)(6), response.end());
    if (queue.push(wrap(work)) === 2) setTimeout(drain, 1);
  }).then((server) => load(server, BOTH, 30));
}

const scenes = {
  promises: async (rounds = 40) => load(await listen(promiseHandler()), BOTH, Number(rounds)),

  worker: () => (isMainThread ? new Worker(__filename, { argv: ["worker"] }) : scenes.promises()),

  async ownStorage() {
    const [storage, handler] = [new AsyncLocalStorage(), promiseHandler()];
    load(await listen((...both) => storage.run(1, handler, ...both)), BOTH, 40);
  },

  async http2() {
    const server = http2.createServer(promiseHandler());
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const session = http2.connect(`http://127.0.0.1:${server.address().port}`);
    const get = (path) =>
      new Promise((resolve) => session.request({ ":path": path }).resume().on("close", resolve));
    for (let n = 0; n < 40; n++) await Promise.all([get(`/a/${n}`), get(`/b/${n}`)]);
    session.close();
    server.close();
  },

  sharedQueue: () => sharedQueue((work) => work),
  boundQueue: () => sharedQueue((work) => AsyncResource.bind(work)),

  // Prints for how long the one route blocked, and the least and most that the other can have awaited.
  async waits() {
    const spent = { blocked: 0, least: 0, most: 0 };
    async function timed() {
      let waiting, fired;
      queueMicrotask(() => (waiting = performance.now()));
      const began = performance.now();
      await new Promise((resolve) => setTimeout(() => resolve((fired = performance.now())), 100));
      spent.most += performance.now() - began;
      spent.least += fired - waiting;
    }
    function blocks() {
      const began = performance.now();
      execFileSync("sleep", ["0.1"]);
      spent.blocked += performance.now() - began;
    }
    const server = await listen(async (request, response) => {
      await null;
      if (isA(request)) blocks();
      else await timed();
      response.end();
    });
    await load(server, BOTH, 5);
    console.log(JSON.stringify(spent));
  },

  async labels() {
    const [labels, tracing] = [channel("truestack:labels"), tracingChannel("truestack")];
    for (const bad of [undefined, 7, { get key() { throw new Error("bad"); } }]) labels.publish(bad);
    const server = await listen(async (request, response) => {
      const burn = isA(request) ? forA : forB;
      burn(2);
      await pause(1);
      labels.publish(isA(request) ? { tenant: "<a>", unsure: "no" } : { route: "mine", tenant: 2 });
      await tracing.traceSync(async () => (await pause(1), forC(2)), { labels: { step: "c" } });
      burn(1);
      response.end();
    });
    const forJob = burner("forJob");
    async function job() {
      for (let n = 0; n < 30; n++) forJob(2), await pause(1);
    }
    tracing.traceSync(job, { labels: { job: "nightly" } });
    await load(server, BOTH, 30);
  },

  // Prints the time that each slow request took by the handler's clock, and by the client's.
  async many() {
    const slow = [];
    const server = await listen(async (request, response) => {
      if (request.url.endsWith("999")) {
        const began = performance.now();
        await pause(300);
        forA(30);
        slow.push({ least: performance.now() - began });
      }
      response.end();
    });
    const agent = new http.Agent({ keepAlive: true });
    for (let n = 0; n < 5000; n++) {
      const began = performance.now();
      await send(server.address().port, `GET /a/${n}`, agent);
      if (n % 1000 === 999) slow.at(-1).most = performance.now() - began;
    }
    agent.destroy();
    server.close();
    console.log(JSON.stringify(slow));
  },

  // Queues jobs far faster than their callers may be read.
  burst() {
    function queueAll(depth) {
      if (depth) return void queueAll(depth - 1);
      for (let n = 0; n < 4000; n++) pbkdf2("a", "b", 100, 64, "sha512", () => {});
    }
    tracingChannel("truestack").traceSync(queueAll, { labels: { of: "burst" } }, null, 40);
  },

  // Once the folder has the file `held`, changes context more often than a ring holds. Then makes `done`.
  async flood(folder) {
    async function churn(burn) {
      for (let round = 0; round < 100; round++) {
        for (let n = 0; n < 3000; n++) await null;
        burn(3);
      }
    }
    process.on("exit", () => writeFileSync(`${folder}/done`, ""));
    while (!existsSync(`${folder}/held`)) await pause(10);
    const tracing = tracingChannel("truestack");
    for (const burn of [forA, forB]) tracing.traceSync(churn, { labels: { of: burn.name } }, null, burn);
  },

  // The client of one request leaves, and the program ends in the middle of another.
  async unanswered() {
    const server = await listen(async (request) => {
      if (isA(request)) return left.destroy();
      await pause(500);
      forB(120);
      process.kill(process.pid, "SIGKILL");
    });
    const target = { host: "127.0.0.1", port: server.address().port };
    const left = http.get({ ...target, path: "/a" }).on("error", () => http.get({ ...target, path: "/b" }));
  },
};
scenes[process.argv[2]](process.argv[3]);
