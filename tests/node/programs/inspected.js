// Runs V8's own profiler through the inspector, and compiles new code meanwhile.
'use strict';

const { Session } = require('node:inspector');

const session = new Session();
session.connect();
session.post('Profiler.enable');
session.post('Profiler.start');
require('./family/hot.js')('inspected');
session.post('Profiler.stop');
