// node functions.js COUNT: that many functions, each hot enough to be sampled and compiled.
'use strict';

const count = Number(process.argv[2]);
const names = Array.from({ length: count }, (_, index) => `step${index}`);
const bodies = names.map(
  (name, index) => `function ${name}(s) {
    for (let i = 0; i < 2000; i++) s = (s * 31 + ${index}) % 1009;
    return s;
  }`,
);
const steps = new Function(`${bodies.join('\n')}\nreturn [${names}];`)();

let state = 1;
for (let round = 0; round < 12; round++) for (const step of steps) state = step(state);
