// Stops for ever in a regular expression, below a frame of each tier. It prints V8's own stack.
// It is run as a script of its own, with `print` in scope, so no frame of it is Node's.
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites;

let isLastRun = false;
// `test` asks for the text at the very call that then never returns.
const subject = {
  toString() {
    if (!isLastRun) return "aaé";
    const sites = new Error().stack.slice(1).filter((site) => site.getLineNumber());
    print(sites.map((x) => [x.getFunctionName(), x.getLineNumber(), x.getColumnNumber()]));
    return "a".repeat(60) + "!";
  },
};
const pattern = /^(a+)+é$/;

function matches() {
  return pattern.test(subject) ? 1 : 0;
}
function inlinedTwice(n) {
  return matches() + n;
}
function inlinedOnce(n) {
  return n < 0 ? inlinedTwice(-n) : inlinedTwice(n) * 2;
}
function turbofan(n) {
  return inlinedOnce(n) + 1;
}
function between(n) {
  return turbofan(n);
}
function inlinedByMaglev(n) {
  return between(n) + 2;
}
function maglev(n) {
  return inlinedByMaglev(n) + 3;
}
/* Two units: 🔥 */ function 计算(n) { return maglev(n) + 4; }

// Both its source and the name that V8 infers are joined from pieces.
const holder = { withLongName: {} };
let pieces = "holder.withLongName.evaluated = function (n) {\n";
for (const piece of ["  /* ключ */", " return 计算(n)", " + 5;\n};"]) pieces += piece;
(0, eval)(pieces);

function sparkplug(n) {
  const twice = n * 2;
  return holder.withLongName.evaluated(twice) + 100000;
}
function outermost() {
  return sparkplug(1) + 6;
}

for (const each of [matches, between, 计算]) %NeverOptimizeFunction(each);
for (const each of [inlinedTwice, inlinedOnce, turbofan, inlinedByMaglev, maglev]) {
  %PrepareFunctionForOptimization(each);
}
for (const n of [1, -1, 1]) maglev(n);
%OptimizeFunctionOnNextCall(turbofan);
turbofan(1);
%OptimizeMaglevOnNextCall(maglev);
maglev(1);
%CompileBaseline(sparkplug);
isLastRun = true;
outermost();
