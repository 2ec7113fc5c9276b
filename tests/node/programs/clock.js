// Work that is measured in CPU time gives as many samples on a fast machine as on a slow or busy one.
'use strict';

const { readFileSync } = require('node:fs');

// This thread's own, in steps of 10. process.cpuUsage() adds the workers, compilers and collectors.
function threadMillis() {
  const fields = readFileSync('/proc/thread-self/stat', 'latin1').split(') ').at(-1).split(' ');
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

// Gives a function that tells when the thread has run for so much longer. Most calls cost little.
function budget(millis) {
  const end = threadMillis() + millis;
  let nextLook = 0;
  return function spent() {
    if (Date.now() < nextLook) return false;
    const left = end - threadMillis();
    nextLook = Date.now() + left;
    return left <= 0;
  };
}

module.exports = { budget };
