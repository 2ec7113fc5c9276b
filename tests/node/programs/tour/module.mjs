import { scene } from '../scene.js';

function inModule(subject) {
  let sum = subject.x;
  for (let i = 0; i < 200000; i++) sum = (sum * 31 + i) % 1009;
  return sum;
}

await null;
scene('module', inModule, 300);
