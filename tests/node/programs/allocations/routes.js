// Serves itself. One route keeps 400 KB a request, and the other drops as much.
"use strict";
const http = require("node:http");

globalThis.kept = [];
const arrays = () => Array.from({ length: 50 }, () => new Array(994));
const keeps = () => globalThis.kept.push(arrays());
const drops = () => arrays().length;

const server = http.createServer(async (request, response) => {
  await new Promise(setImmediate);
  response.end(`${request.url === "/keeps" ? keeps() : drops()}`);
});

server.listen(0, "127.0.0.1", async () => {
  const { port } = server.address();
  const get = (path) =>
    new Promise((done) => http.get({ host: "127.0.0.1", port, path }, (reply) => reply.resume().on("end", done)));
  for (let n = 0; n < 50; n++) await Promise.all([get("/keeps"), get("/drops")]);
  server.close();
  server.closeAllConnections();
});
