// Serves itself until its handler has taken a set CPU time. The handler hashes in the loop's own
// thread, which never blocks.
const { pbkdf2Sync } = require("node:crypto");
const http = require("node:http");

function logIn(request, response) {
  response.end(pbkdf2Sync("secret", "salt", 20_000, 32, "sha256")); // sync
}

const start = process.cpuUsage().user;
const server = http.createServer(logIn).listen(0, "127.0.0.1", function ask() {
  if (process.cpuUsage().user - start > 700_000) return server.close();
  http.get({ host: "127.0.0.1", port: server.address().port }, (response) => {
    response.resume().on("end", ask);
  });
});
