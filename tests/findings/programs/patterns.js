// A pattern that backtracks, one that could and never does, and a linear one on a long text.
function burn(work) {
  const start = process.cpuUsage().user;
  while (process.cpuUsage().user - start < 400_000) work();
}

function isSentence(text) {
  return /^(\w+ ?)*$/.test(text); // backtracks
}
function isNumber(text) {
  return /^(\d+,?)+$/.test(text);
}
function isWord(text) {
  return /^[a-z]+$/.test(text);
}

const long = "a".repeat(100_000);
let matches = 0;
burn(function hostile() {
  matches += isSentence(`${"a".repeat(19)}!`);
});
burn(function harmless() {
  for (let i = 0; i < 10_000; i++) matches += isNumber("12");
});
burn(function linear() {
  for (let i = 0; i < 10; i++) matches += isWord(long);
});
