// Allocates in functions that Maglev inlines, has that code deoptimized, and then waits to be read.
const fs = require("fs");
let sink;

function wide(i) {
  sink = new Array(1000).fill(i); // in wide
}
function narrow(i) {
  sink = new Array(200).fill(i); // in narrow
}
function both(rounds) {
  for (let i = 0; i < rounds; i++) {
    wide(i);
    narrow(i);
  }
}

for (const each of [wide, narrow, both]) %PrepareFunctionForOptimization(each);
both(20);
both(20);
%OptimizeMaglevOnNextCall(both);
for (let n = 0; n < 200; n++) both(50);
%DeoptimizeFunction(both);
fs.writeFileSync(process.argv[2], "");
setInterval(() => {}, 1000);
