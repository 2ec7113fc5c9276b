// Does the same work in calm and in troubled rounds, and prints the CPU time that the trouble added,
// in milliseconds. A troubled round starts by changing a prototype that the optimized code relies on.
// The two kinds take turns, so that a busy machine slows both alike.
const TURNS = 6;
const ROUNDS = 5;
const CALLS = 4000;

class Step {
  mix(sum, i) {
    return (Math.imul(sum, 31) + (i ^ (sum >>> 7))) | 0;
  }
}

const numbers = Array.from({ length: 200 }, (_, i) => i);
const workloads = {
  arithmetic(sum, step) {
    for (let i = 0; i < 200; i++) sum = step.mix(sum, i);
    return sum;
  },
  builtins(sum, step) {
    for (const n of numbers) sum = (sum + Math.floor(Math.sqrt(n)) + Math.max(n, 3)) | 0;
    return step.mix(sum, 1);
  },
};

const steps = new Array(CALLS).fill(new Step());
let changes = 0;

// A builtin makes the calls, so that the workload has code of its own to lose.
function rounds(troubled) {
  const before = process.cpuUsage();
  for (let round = 0; round < ROUNDS; round++) {
    if (troubled) Step.prototype[`extra${changes++}`] = round;
    steps.reduce(workloads[process.argv[2]], 0);
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

rounds(false);
const calm = [];
let total = 0;
for (let turn = 0; turn < TURNS; turn++) {
  total += rounds(true) + rounds(false);
  calm.push(rounds(false));
  total += calm[turn];
}
// The first calm rounds of a turn may still be recovering, so only the later ones set the standard.
const usual = calm.sort((a, b) => a - b)[TURNS >> 1];
console.log(total - 3 * TURNS * usual);
