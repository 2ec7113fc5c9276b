// stalls.js idle|busy COUNT SHORTEST [worker]: stalls its loop, after a line on stdin or its end.
// Prints each stall's length, and the time from the beat before it to the beat after. It also
// counts the gaps between beats that are long enough to hold a stall. After a line, it then stays.
const { execFileSync } = require('node:child_process');
const { readFileSync } = require('node:fs');
const { Worker, isMainThread, workerData } = require('node:worker_threads');

const [mode, count, shortest, place] = process.argv.slice(2);
const cell = new Int32Array(new SharedArrayBuffer(4));
const runningMs = () => parseInt(readFileSync('/proc/thread-self/schedstat', 'utf8')) / 1e6;
const WAYS = [
  (ms, start) => {
    // It needs samples, however seldom it gets a CPU.
    const enough = runningMs() + 30;
    while (performance.now() - start < ms);
    while (runningMs() < enough);
  },
  (ms) => Atomics.wait(cell, 0, 0, ms),
  (ms) => execFileSync('sleep', [String(ms / 1000)]),
];

function run(stays) {
  const stalls = {};
  const functions = [];
  let gaps = 0;
  let open = null;
  let last = performance.now();
  // Under ptrace, a worker's loop is found only once the recorder has read a batch of its samples.
  const lead = isMainThread ? 150 : 600;
  let due;
  let done = 0;
  const again = mode === 'busy' ? () => setImmediate(beat) : () => setTimeout(beat, 7);

  function beat() {
    const start = performance.now();
    const previous = last;
    due ??= start + lead;
    if (start - previous > 40) gaps++;
    if (open) open.around = start - open.previous;
    [last, open] = [start, null];
    if (start >= due) {
      if (done === Number(count)) {
        if (stays) setInterval(() => functions, 1e6);
        return console.log(JSON.stringify({ stalls, gaps }));
      }
      const name = `stall${done}`;
      const stall = new Function(`return function ${name}(way, ms, start) { way(ms, start); }`)();
      functions.push(stall);
      stall(WAYS[done % WAYS.length], Number(shortest) + ((done * 37) % 70), start);
      stalls[name] = open = { took: performance.now() - start, previous };
      due = performance.now() + 60;
      done++;
    }
    again();
  }
  again();
}

if (!isMainThread) {
  run(workerData);
} else {
  const argv = process.argv.slice(2);
  const begin = place ? (stays) => new Worker(__filename, { argv, workerData: stays }) : run;
  console.log('ready');
  process.stdin.once('readable', () => {
    const stays = process.stdin.read() !== null;
    process.stdin.destroy();
    begin(stays);
  });
}
