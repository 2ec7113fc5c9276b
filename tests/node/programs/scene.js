// Runs a step for some CPU time, then once more to ask V8 what the stack really is.
// A step must read `subject.x` in its innermost function. Each answer is a line of JSON on stdout.
'use strict';

const PLAIN = { x: 1 };
const answers = [];

process.on('exit', () => answers.forEach((answer) => console.log(JSON.stringify(answer))));

function cpuMillis() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function describe(site) {
  return [site.getFunctionName(), site.getFileName(), site.getLineNumber(), site.getColumnNumber()];
}

function probe(name) {
  let asked = false;
  function ask() {
    if (asked) return 1;
    asked = true;
    const { prepareStackTrace, stackTraceLimit } = Error;
    Error.stackTraceLimit = Infinity;
    Error.prepareStackTrace = (_, sites) => sites.map(describe);
    const holder = {};
    Error.captureStackTrace(holder, ask);
    const stack = holder.stack.reverse();
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
    answers.push({ name, stack });
    return 1;
  }
  return Object.defineProperty({}, 'x', { get: ask });
}

function scene(name, step, millis = 150) {
  const end = cpuMillis() + millis;
  for (let last = false; !last; ) {
    last = cpuMillis() > end;
    step(last ? probe(name) : PLAIN);
  }
}

module.exports = { PLAIN, probe, scene };
