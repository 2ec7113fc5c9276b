// Needs --allow-natives-syntax. Each round changes a prototype that the optimized code relies on,
// and works until V8 says that the top tier is back. Prints the CPU time of that, in milliseconds.
// Calm work, three times as long, lies between rounds and is none of the deopts' cost.
// Needs --no-use-osr too: Node 20 can settle in a loop's own code, and never optimize the function.
const ROUNDS = 48;
const CALLS = 100;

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
const workload = workloads[process.argv[2]];

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

// A builtin makes the calls, so that the workload has code of its own to lose.
function workUntil(isDone) {
  const start = cpuMs();
  do steps.reduce(workload, 0);
  while (!isDone(start));
  return cpuMs() - start;
}
%NeverOptimizeFunction(workUntil);

const isOptimized = () => %ActiveTierIsTurbofan(workload);
workUntil(isOptimized);
let troubled = 0;
for (let round = 0; round < ROUNDS; round++) {
  Step.prototype[`extra${round}`] = round;
  const recovery = workUntil(isOptimized);
  workUntil((start) => cpuMs() - start > 3 * recovery);
  troubled += recovery;
}
console.log(troubled);
