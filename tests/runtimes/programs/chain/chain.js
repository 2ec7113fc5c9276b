// outer calls middle, which calls churn, for half a second of CPU time.
function churn(count) {
  let sum = 1;
  while (--count > 0) sum = (sum * 31 + count) % 1009;
  return sum;
}
function middle(count) {
  return churn(count) + 1;
}
function outer(seconds, count) {
  const stop = process.cpuUsage().user + seconds * 1e6;
  do middle(count);
  while (process.cpuUsage().user < stop);
}
outer(0.5, 100_000);
