// Things that the sampler of --allocations must neither break nor change. The argument picks one.
const fs = require('fs');
const { Session } = require('inspector');
const { PerformanceObserver, constants } = require('perf_hooks');
const v8 = require('v8');
const { Worker, isMainThread, parentPort } = require('worker_threads');

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const sink = (globalThis.sink = []);

function churn(megabytes) {
  for (let n = 0; n < megabytes * 1000; n++) sink[0] = new Array(119);
}

function keepForSampler() {
  for (let n = 0; n < 10000; n++) sink.push(new Array(119));
}

function startOwnSampler() {
  const session = new Session();
  session.connect();
  session.post('HeapProfiler.startSampling', { samplingInterval: 16384 });
  return session;
}

function megabytesIn(node, name, isInside = false) {
  isInside ||= node.callFrame.functionName === name;
  return node.children.reduce((sum, each) => sum + megabytesIn(each, name, isInside), isInside * node.selfSize / 1e6);
}

const scenes = {
  samplesItsOwnHeap() {
    for (let round = 0; round < 2; round++) {
      const session = startOwnSampler();
      keepForSampler();
      session.post('HeapProfiler.stopSampling', (error, { profile }) => {
        console.log(error, Math.abs(megabytesIn(profile.head, 'keepForSampler') - 10) < 3);
      });
      session.post('HeapProfiler.getSamplingProfile', (error) => console.log(error.message));
      session.disconnect();
      churn(20);
    }
  },

  leavesItsSamplerOn() {
    startOwnSampler();
    keepForSampler();
    setImmediate(process.exit, 4);
  },

  keeps: keepForSampler,

  async watchesCollections() {
    let full = 0;
    const observer = new PerformanceObserver((list) => {
      full += list.getEntries().filter((each) => each.detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR).length;
    });
    observer.observe({ entryTypes: ['gc'] });
    globalThis.registry = new FinalizationRegistry(() => console.log('finalized'));
    globalThis.registry.register({}, 0);
    const weak = new WeakRef({});
    await fs.promises.open(__filename);
    await pause(1);
    process.kill(process.pid, 'SIGWINCH');
    for (let round = 0; round < 10; round++) await pause(50);
    process.on('exit', () => console.log(full, weak.deref()));
  },

  drawsRandomNumbers() {
    churn(20);
    console.log(Math.random(), require('vm').runInNewContext('Math.random()'));
  },

  // V8 moves the start of such an array, which it would not beside its own sampler.
  shiftsArrays() {
    const queues = Array.from({ length: 400 }, (_, id) => Array.from({ length: 2000 }, (_, n) => ({ n: id + n })));
    let sum = 0;
    for (let round = 0; round < 1000; round++) {
      for (const queue of queues) sum += queue.shift().n;
      if (round % 200 === 0) globalThis.gc();
    }
    console.log(sum);
  },

  takesSnapshot() {
    keepForSampler();
    v8.writeHeapSnapshot('/dev/null');
  },

  overflowsItsStack() {
    const descend = (depth) => descend(depth + 1, (sink[0] = new Array(30))) + 1;
    for (let round = 0; round < 20; round++) {
      try {
        descend(0);
      } catch (error) {
        if (!round) console.log(error.name);
      }
    }
  },

  async endsWorkers() {
    // Node aborts if one collection promotes more than the 16 MB that it grants a dying worker.
    const resourceLimits = { maxOldGenerationSizeMb: 40, maxYoungGenerationSizeMb: 3 };
    for (const manner of ['returns', 'exits', 'throws', 'isTerminated', 'runsOutOfMemory']) {
      const worker = new Worker(__filename, { argv: [manner], resourceLimits });
      worker.on('error', (error) => console.log(error.code ?? error.message));
      worker.on('message', () => worker.terminate());
      console.log(manner, await new Promise((resolve) => worker.on('exit', resolve)));
    }
    new Worker(__filename, { argv: ['isTerminated'] }).on('message', () => process.exit(5));
  },
};

const inWorkers = {
  returns() {},
  exits: () => process.exit(7),
  throws: () => JSON.parse('{'),
  isTerminated() {
    for (parentPort.postMessage(0); ; ) churn(1);
  },
  runsOutOfMemory() {
    for (;;) keepForSampler();
  },
};

if (isMainThread) {
  Promise.resolve(scenes[process.argv[2]]()).then(() => console.log('survived'));
} else {
  churn(10);
  inWorkers[process.argv[2]]();
}
