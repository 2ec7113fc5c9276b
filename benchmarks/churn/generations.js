// node FLAGS generations.js COUNT: makes, runs and drops functions of one shape and size, in each
// tier by turns. It writes what ran when into timetable.json. scoring.py has the flags.
'use strict';

const { writeFileSync } = require('node:fs');

const COLLECT_EVERY_NS = 100_000_000n;
const BEACONS = 40;
const CALLS = 20;

const clock = process.hrtime.bigint;
const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

// The lower tiers spend their time in a builtin, since a long loop would take them to the next.
// The higher ones are earned: V8 keeps a function for ever once it is told to optimize it.
const IN_BUILTIN = { steps: 2, cells: new Float64Array(300_000) };
const IN_LOOP = { steps: 40_000, cells: new Float64Array(1) };
const TIERS = [
  { ...IN_BUILTIN, warmUps: 0 },
  { ...IN_BUILTIN, warmUps: 1, isBaseline: true },
  { ...IN_BUILTIN, warmUps: 1500 },
  { ...IN_LOOP, warmUps: 20_000 },
];

function generation(id) {
  return new Function(`
    function inner_${id}(s, steps, cells) {
      for (let i = 0; i < steps; i++) s = (s * 31 + i) % 1009;
      cells.fill(s);
      return s;
    }
    function middle_${id}(s, steps, cells) { return inner_${id}(s, steps, cells) + 1; }
    function outer_${id}(s, steps, cells) { return middle_${id}(s, steps, cells) + 1; }
    return [outer_${id}, middle_${id}, inner_${id}];
    //# sourceURL=generation_${id}.js`)();
}

function drive(outer, { steps, cells }) {
  const start = clock();
  for (let call = 0; call < CALLS; call++) outer(call, steps, cells);
  return [String(start), String(clock())];
}

function runGeneration(id, tier) {
  const all = generation(id);
  for (let call = 0; call < tier.warmUps; call++) all[0](call, 2, IN_LOOP.cells);
  if (tier.isBaseline) for (const each of all) %CompileBaseline(each);
  return drive(all[0], tier);
}
// Or they would hold on to a generation, by inlining it.
%NeverOptimizeFunction(drive);
%NeverOptimizeFunction(runGeneration);

// These live for ever, and tie the profile's clock to ours.
const beacons = Array.from({ length: BEACONS }, (_, n) =>
  new Function('clock', `return function beacon_${n}(end) { while (clock() < end); }`)(clock),
);
const timetable = { beacons: {}, generations: {} };
for (const beacon of beacons) {
  const start = clock();
  beacon(start + 2_700_000n);
  timetable.beacons[beacon.name] = [String(start), String(clock())];
}
pause(300);

for (let n = 0, due = clock(); n < Number(process.argv[2]); n++) {
  const id = String(n).padStart(6, '0');
  timetable.generations[id] = runGeneration(id, TIERS[n % TIERS.length]);
  if (clock() >= due) {
    due = clock() + COLLECT_EVERY_NS;
    gc();
  }
}
writeFileSync('timetable.json', JSON.stringify(timetable));
pause(300);
