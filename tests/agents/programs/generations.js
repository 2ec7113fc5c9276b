// Runs functions named old..., lets them die, meets some trouble, and then runs only young... ones,
// which take over the addresses. An old one under runYoung is a stale name.
const fs = require('fs');

function churn(age, count) {
  for (let number = 0; number < count; number++) {
    const body = `let x = 1; for (let i = 0; i < 1.5e6; i++) x = (x * 3 + i) | 0; return x;`;
    new Function(`return function ${age}${number}() { ${body} }`)()();
    if (number % 10 === 0) gc();
  }
}

const troubles = {
  none() {},
  fileSizeLimit() {
    require('child_process').execFileSync('prlimit', ['--pid', process.pid, '--fsize=1000']);
  },
  fullDisk() {
    try { fs.writeFileSync(`${process.env.TMPDIR}/large`, Buffer.alloc(30 << 20)); } catch {}
  },
  closedDescriptors() {
    for (let fd = 64; fd < 2048; fd++) try { fs.closeSync(fd); } catch {}
  },
  inspector() {
    const session = new (require('inspector').Session)();
    session.connect();
    session.post('Profiler.enable');
    session.post('Profiler.start');
  },
};

function runOld() { churn('old', 40); }
// Under a builtin, which has its name whatever happens.
function runYoung() { [0].findLast(() => churn('young', 80)); }

// On request it ends in a new function, which no collection can take from a recorder that lags.
const stage = process.argv[3] === 'hold' ? require('../../node/programs/unprepared/stage.js') : null;

stage?.pause();
runOld();
gc();
troubles[process.argv[2]]();
runYoung();
stage?.pause();
stage?.hold('young');
stage?.finish();
