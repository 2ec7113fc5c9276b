// Looks for a switch, a descriptor or a file of ours, and then reuses descriptors while it compiles.
const fs = require("node:fs");
const { execFileSync } = require("node:child_process");

const switches = (names) => names.filter((name) => /JSC_/.test(name));
console.log(switches(Object.keys(process.env)));
console.log(switches(execFileSync("/usr/bin/env").toString().split("\n")));
const held = fs.readdirSync("/proc/self/fd").map(Number);
for (const number of held.filter((each) => each >= 1024)) fs.closeSync(number);
const file = fs.openSync("own.txt", "w");
let sum = 0;
for (let index = 0; index < 200; index++) {
  const hot = new Function("x", `return x * ${index} % 7`);
  for (let call = 0; call < 2000; call++) sum += hot(call);
}
fs.writeSync(file, `${sum}`);
fs.writeFileSync("jit-1.dump", "the program's own");
// An earlier process with this pid may have left one.
const isNew = (name) => fs.statSync(`/tmp/${name}`).mtimeMs > performance.timeOrigin - 1000;
const dumps = fs.readdirSync("/tmp").filter((name) => RegExp(`^jit-.*\\b${process.pid}\\b`).test(name));
console.log(dumps.filter(isNew));
console.log("survived", sum);
