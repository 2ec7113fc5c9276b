// A debugger and coverage each put other objects between a function and its bytecode or script.
'use strict';

const { Session } = require('node:inspector');
const plain = require('./plain.js');

module.exports = function inspected() {
  const session = new Session();
  session.connect();
  session.post('Debugger.enable');
  plain('debugger');
  for (const lineNumber of [8, 12, 16]) {
    session.post('Debugger.setBreakpointByUrl', { urlRegex: 'chain\\.js$', lineNumber, condition: 'false' });
  }
  require('./chain.js').outer('breakpoints', 2);
  session.post('Debugger.disable');
  session.post('Profiler.enable');
  session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
  delete require.cache[require.resolve('./chain.js')];
  require('./chain.js').outer('coverage', 2);
};
