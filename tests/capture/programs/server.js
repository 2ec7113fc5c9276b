// Serves itself over loopback, and exits with 1 if any request fails.
// It stops after so many milliseconds of CPU time or, given none, when stdin ends.
const http = require('node:http');

function checksum(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1000003;
  return sum;
}

function handle(request, response) {
  response.end(String(checksum(300000)));
}

let millis = Number(process.argv[2] ?? Infinity);
if (millis === Infinity) process.stdin.resume().on('end', () => (millis = 0));
const start = process.cpuUsage();

const server = http.createServer(handle).listen(0, '127.0.0.1', () => ask(true));

function ask(isFirst) {
  if (process.cpuUsage(start).user >= 1000 * millis) process.exit(0);
  http.get({ host: '127.0.0.1', port: server.address().port }, (response) => {
    if (response.statusCode !== 200) process.exit(1);
    if (isFirst) console.log(process.pid);
    response.resume().on('end', () => ask(false));
  });
}
