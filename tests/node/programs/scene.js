// Runs a step for some CPU time, then once more to ask V8 what the stack really is.
// A step must read `subject.x` in its innermost function. Each answer is a line of JSON on stdout.
'use strict';

const { budget } = require('./clock.js');

const PLAIN = { x: 1 };
const ANSWERED = Symbol('answered');
const answers = [];

process.on('exit', () => answers.forEach((answer) => console.log(JSON.stringify(answer))));

function describe(site) {
  return [site.getFunctionName(), site.getFileName(), site.getLineNumber(), site.getColumnNumber()];
}

function probe(name, endsStep = false) {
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
    if (endsStep) throw ANSWERED;
    return 1;
  }
  return Object.defineProperty({}, 'x', { get: ask });
}

// The probe deoptimizes the step, so it also ends it: a slow machine would spend long on the rest.
function scene(name, step, millis = 150) {
  const spent = budget(millis);
  try {
    for (let last = false; !last; ) {
      last = spent();
      step(last ? probe(name, true) : PLAIN);
    }
  } catch (thrown) {
    if (thrown !== ANSWERED) throw thrown;
  }
}

module.exports = { PLAIN, probe, scene };
