// V8 logs an asm.js module as code at the address of a builtin.
(function module() {
  'use asm';
  function one() { return 1; }
  return { one: one };
})().one();

function afterwards() {
  let sum = 0;
  for (let i = 0; i < 1e6; i++) sum += i % 7;
  return sum;
}
const before = process.cpuUsage();
while (process.cpuUsage(before).user < 6e5) afterwards();
