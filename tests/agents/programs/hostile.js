// Things that real servers do, which a profiler inside them must survive. The argument picks one.
const childProcess = require('child_process');
const fs = require('fs');
const v8 = require('v8');
const vm = require('vm');
const { Worker } = require('worker_threads');

// Has V8 write to every file that it knows: new bytecode, optimized code and a deopt.
function compileAndDeoptimize() {
  v8.setFlagsFromString('--allow-natives-syntax');
  for (let round = 0; round < 40; round++) {
    new Function(`function area${round}(shape) { return shape.width * 2; }
      const f = area${round};
      %PrepareFunctionForOptimization(f); f({ width: 1 }); f({ width: 2 });
      %OptimizeFunctionOnNextCall(f); f({ width: 3 });
      f({ colour: 'red', width: 'four' });`)();
  }
}

function takeEveryDescriptor(open) {
  const taken = [];
  try {
    for (;;) taken.push(open());
  } catch (error) {
    console.log(error.code);
  }
  return taken;
}

function inWorker(then) {
  new Worker('[1, 2].map((n) => n * n)', { eval: true }).on('exit', (status) => {
    console.log('worker', status);
    then?.();
  });
}

const LAZY_SOURCE = `(function () {
  class Basket { items = [3, 4]; total() { return this.items.reduce((sum, n) => sum + n, 0); } }
  function* twice(value) { yield value; yield value; }
  let sum = 0;
  for (let i = 0; i < 30000; i++) for (const each of twice(new Basket().total())) sum += each;
  return sum;
})`;

const scenes = {
  outOfDescriptors() {
    const taken = takeEveryDescriptor(() => fs.openSync('/dev/null'));
    compileAndDeoptimize();
    taken.forEach((fd) => fs.closeSync(fd));
  },
  reusesDescriptors() {
    for (let fd = 64; fd < 2048; fd++) try { fs.closeSync(fd); } catch {}
    const taken = takeEveryDescriptor(() => fs.openSync('data', 'a'));
    compileAndDeoptimize();
    taken.forEach((fd) => fs.closeSync(fd));
    inWorker();
  },
  lowDescriptors() {
    console.log(fs.openSync('/dev/null'), fs.openSync('/dev/null'));
  },
  compiles: compileAndDeoptimize,
  lowersFileSizeLimit() {
    process.on('SIGXFSZ', () => console.log('got SIGXFSZ'));
    childProcess.execFileSync('prlimit', ['--pid', process.pid, '--fsize=1000']);
    compileAndDeoptimize();
    inWorker();
  },
  fillsDisk() {
    try { fs.writeFileSync(`${process.env.TMPDIR}/large`, Buffer.alloc(30 << 20)); } catch (error) { console.log(error.code); }
    compileAndDeoptimize();
    inWorker();
  },
  needsDisk() {
    for (let i = 0; i < 3000; i++) new Function(`/* ${'x'.repeat(9000)} */ return ${i}`)();
    fs.writeFileSync(`${process.env.TMPDIR}/result`, Buffer.alloc(6 << 20));
  },
  emptiesTemporaryFolder() {
    fs.rmSync(process.env.TMPDIR, { recursive: true });
    compileAndDeoptimize();
    inWorker(() => console.log(childProcess.execFileSync(process.execPath, ['-p', '6 * 7'], { encoding: 'utf8' })));
  },
  dropsPrivileges() {
    process.setgid(65534);
    process.setuid(65534);
    compileAndDeoptimize();
    inWorker(() => console.log(childProcess.execSync('/bin/echo child 2>&1', { encoding: 'utf8', cwd: '/' })));
  },
  detaches() {
    // It starts once its parent, and any recording, has ended.
    const script = `while kill -0 ${process.pid} 2>/dev/null || [ -d "$TRUESTACK_FOLDER" ]; do sleep 0.05; done
      "$0" "$1" compiles >daemon.tmp 2>&1; mv daemon.tmp daemon.out`;
    childProcess.spawn('sh', ['-c', script, process.execPath, __filename], { detached: true, stdio: 'ignore' }).unref();
  },
  looksAtItself() {
    const { NODE_OPTIONS, DENO_V8_FLAGS, PYTHONPATH } = process.env;
    console.log(process.execArgv, process.argv.slice(2), NODE_OPTIONS, DENO_V8_FLAGS, PYTHONPATH);
    console.log(v8.cachedDataVersionTag());
  },
  asksForTraces() {
    v8.setFlagsFromString('--trace-deopt');
    compileAndDeoptimize();
  },
  keepsManyRegExps() {
    const routes = Array.from({ length: 40000 }, (_, n) => new RegExp(`^/shop${n}/([^/]+)/items/(\\d+)(?:\\.json)?$`, 'i'));
    console.log(routes.filter((route) => route.test('/shop7/a/items/1')).length);
  },
  writesCodeCache() {
    v8.setFlagsFromString('--no-lazy');
    fs.writeFileSync(process.argv[3], new vm.Script(LAZY_SOURCE).createCachedData());
  },
  // As programs do that ship only bytecode: V8 checks no more of the source than its length.
  runsBytecode() {
    v8.setFlagsFromString('--no-lazy');
    const cachedData = fs.readFileSync(process.argv[3]);
    const script = new vm.Script(`"${' '.repeat(LAZY_SOURCE.length - 2)}"`, { cachedData });
    console.log(script.cachedDataRejected, script.runInThisContext()());
  },
};

scenes[process.argv[2]]();
console.log('survived');
