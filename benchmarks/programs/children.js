// node children.js COUNT: that many Node processes, one after another, each over at once.
'use strict';

const { execFileSync } = require('node:child_process');

for (let child = 0; child < Number(process.argv[2]); child++) {
  execFileSync(process.execPath, ['-e', '0']);
}
