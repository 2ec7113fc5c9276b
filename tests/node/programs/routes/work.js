// Work that shows in a stack whose it is, whatever label it gets.
"use strict";
const http = require("node:http");

// A function of this name, which computes for at least so many milliseconds. The clock sees to that
// on a fast machine, and the count on a busy one, where time passes without a CPU.
function burner(name) {
  const body = `let sum = 0;
    const until = performance.now() + ms;
    for (let round = 0; round < ms * 10 || performance.now() < until; round++) {
      for (let i = 0; i < 1e4; i++) sum = Math.sqrt(i + sum);
    }
    return sum;`;
  return new Function(`return function ${name}(ms) { ${body} }`)();
}

function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

// Computes before and between awaits, so that requests interleave.
function handlerFor(name) {
  const burn = burner(name);
  return async function handle() {
    burn(1);
    await pause(1);
    burn(1);
    await Promise.all([pause(1).then(() => burn(1)), pause(2)]);
    burn(1);
    return "done";
  };
}

function send(port, line, agent) {
  const [method, path] = line.split(" ");
  const headers = { "content-type": "application/json", authorization: ["hid", "den-header"].join("") };
  return new Promise((resolve, reject) => {
    const request = http.request({ host: "127.0.0.1", port, method, path, agent, headers });
    request.on("response", (response) => response.resume().on("end", () => resolve(response)));
    request.on("error", reject);
    if (method !== "POST") return request.end();
    // The body comes after the head, in an event of its own.
    request.write('{"a":');
    setTimeout(() => request.end("1}"), 2);
  });
}

// Sends all the lines at once, again and again. N is the number of the round.
async function load(server, lines, rounds) {
  const agent = new http.Agent({ keepAlive: true });
  const query = ["?key=hid", "den-query"].join("");
  for (let round = 0; round < rounds; round++) {
    const numbered = lines.map((line) => line.replaceAll("{N}", round) + query);
    await Promise.all(numbered.map((line) => send(server.address().port, line, agent)));
  }
  agent.destroy();
  server.close();
}

function listen(handler) {
  const server = http.createServer(handler);
  return new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(server)));
}

module.exports = { burner, pause, handlerFor, send, load, listen };
