// node queues.js: requests that share a queue, a batch or a pool, all made of promises.
// The routes of KIND are /KIND/a and /KIND/b, and their work is in KIND_a and KIND_b.
"use strict";
const { AsyncResource } = require("node:async_hooks");
const { EventEmitter } = require("node:events");
const { Pool } = require("pg");
const { burner, listen, load, pause } = require("./work");

// `start` is called for the first job, and must call `done` when there are none left.
function queued(start) {
  const jobs = [];
  let isBusy = false;
  return (work) =>
    new Promise((resolve) => {
      jobs.push({ work, resolve });
      if (isBusy) return;
      isBusy = true;
      start(jobs, () => (isBusy = false));
    });
}

async function drain(jobs, done) {
  while (jobs.length) {
    const job = jobs.shift();
    job.resolve(await job.work());
  }
  done();
}

function forward(jobs, done) {
  const job = jobs.shift();
  if (job) job.work().then(job.resolve).finally(() => forward(jobs, done));
  else done();
}

function adopt(jobs, done) {
  const job = jobs.shift();
  if (!job) return done();
  const result = job.work();
  job.resolve(result);
  result.then(() => adopt(jobs, done));
}

async function flush(jobs, done) {
  await arrivals;
  done();
  const batch = jobs.splice(0);
  await Promise.all(batch.map((job) => job.work()));
  for (const job of batch) job.resolve();
}

class Client extends EventEmitter {
  _queryable = true;
  connect(callback) {
    setImmediate(callback);
  }
}
const pool = new Pool({ Client, max: 1, idleTimeoutMillis: 0 });
const bound = queued(drain);
let tail = Promise.resolve();

const kinds = {
  drained: queued(drain),
  forwarded: queued(forward),
  adopted: queued(adopt),
  batched: queued(flush),
  limited: require("p-limit")(1),
  bound: (work) => bound(AsyncResource.bind(work)),
  chained: (work) => (tail = tail.then(work)),
  async pooled(work) {
    for (let turn = 0; turn < 2; turn++) {
      const client = await pool.connect();
      await work();
      client.release();
    }
  },
};

// Each request waits for the other of its pair, so the two always meet, and neither ends early.
function meeting() {
  let [left, open] = [2];
  const met = new Promise((resolve) => (open = resolve));
  return Object.assign(met, { arrive: () => --left || setImmediate(open) });
}
let [arrivals, departures] = [meeting(), meeting()];

const burners = {};
async function handle(request, response) {
  const [kind, side] = request.url.split(/[/?]/).slice(1);
  const named = (name) => (burners[name] ??= burner(name));
  const [arrived, departed] = [arrivals, departures];
  arrived.arrive();
  await kinds[kind](async () => {
    await arrived;
    await pause(1);
    named(`${kind}_${side}`)(5);
  });
  if (kind === "drained") named(`afterwards_${side}`)(5);
  departed.arrive();
  await departed;
  if (arrivals === arrived) [arrivals, departures] = [meeting(), meeting()];
  response.end();
}

(async () => {
  for (const kind in kinds) await load(await listen(handle), [`GET /${kind}/a`, `GET /${kind}/b`], 12);
})();
