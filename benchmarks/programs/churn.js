// node --expose-gc churn.js SECONDS: compiles and drops code, so that its addresses are used again.
// outerN calls only innerN, which lets a stale name show.
'use strict';

for (let n = 0; process.cpuUsage().user / 1e6 < Number(process.argv[2]); n++) {
  const outer = new Function(`
    function inner${n}(s) { for (let i = 0; i < 200; i++) s = (s * 31 + i) % 1009; return s; }
    return function outer${n}(s) { return inner${n}(s) + 1; };`)();
  for (let call = 0; call < 3000; call++) outer(call);
  if (n % 20 === 0) gc();
}
