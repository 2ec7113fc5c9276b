// stalls.js idle|busy COUNT SHORTEST [worker]: stalls its loop, after a line on stdin or its end.
// Prints each stall's length, and the time from the beat before it to the beat after. It also
// counts the gaps between beats that are long enough to hold a stall.
const { execFileSync } = require('node:child_process');
const { Worker, isMainThread } = require('node:worker_threads');

const [mode, count, shortest, place] = process.argv.slice(2);
const cell = new Int32Array(new SharedArrayBuffer(4));
const WAYS = [
  (ms, start) => {
    while (performance.now() - start < ms);
  },
  (ms) => Atomics.wait(cell, 0, 0, ms),
  (ms) => execFileSync('sleep', [String(ms / 1000)]),
];

function run() {
  const stalls = {};
  let gaps = 0;
  let open = null;
  let last = performance.now();
  let due = last + 150;
  let done = 0;
  const again = mode === 'busy' ? () => setImmediate(beat) : () => setTimeout(beat, 7);

  function beat() {
    const start = performance.now();
    const previous = last;
    if (start - previous > 40) gaps++;
    if (open) open.around = start - open.previous;
    [last, open] = [start, null];
    if (start >= due) {
      if (done === Number(count)) return console.log(JSON.stringify({ stalls, gaps }));
      const name = `stall${done}`;
      const stall = new Function(`return function ${name}(way, ms, start) { way(ms, start); }`)();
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
  run();
} else {
  const begin = place ? () => new Worker(__filename, { argv: process.argv.slice(2) }) : run;
  console.log('ready');
  process.stdin.once('readable', () => {
    process.stdin.destroy();
    begin();
  });
}
