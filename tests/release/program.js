// Burns CPU time under one known stack: for that many seconds, or else until it is killed.
function inner(text) {
  return JSON.parse(text).length;
}

function outer(text) {
  let sum = 0;
  for (let turn = 0; turn < 200; turn++) sum += inner(text);
  return sum;
}

function main(seconds) {
  const text = JSON.stringify(Array.from({ length: 500 }, (_, index) => ({ index })));
  outer(text);
  console.log("ready");
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < seconds * 1e6) outer(text);
}

main(Number(process.argv[2] ?? 300));
