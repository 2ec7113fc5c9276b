// One process that visits many kinds of stack. Needs --allow-natives-syntax.
'use strict';

require('./inlining.js');
require('./callers.js');
require('./native.js');
require('./other_code.js');
require('./names.js');
require('./hoisted.js');
import('./module.mjs');
