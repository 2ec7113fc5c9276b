// node load.js PORT PLAN: sends requests on loopback, and prints how many and in what time.
//
// PLAN is a JSON list with a client for each connection: {paths, requests, pause_ms}. It
// asks for its paths in turn, with a number in place of `#`.
// It speaks HTTP itself, since Node's client would take as much CPU as the server does.
'use strict';

const { connect } = require('node:net');
const { setTimeout: sleep } = require('node:timers/promises');

const IDS = 1000;

async function* responses(socket) {
  let text = '';
  for await (const chunk of socket.setEncoding('latin1')) {
    text += chunk;
    const head = /content-length: (\d+)[^]*?\r\n\r\n/i.exec(text);
    if (head && text.length === head.index + head[0].length + Number(head[1])) {
      yield text;
      text = '';
    }
  }
}

async function visit(port, { paths, requests, pause_ms }, client) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true });
  const answers = responses(socket);
  for (let sent = 0; sent < requests; sent++) {
    const id = 1 + ((client * 61 + sent) % IDS);
    const path = paths[(client + sent) % paths.length].replace('#', id);
    socket.write(`GET ${path} HTTP/1.1\r\nHost: shop\r\n\r\n`);
    const { value } = await answers.next();
    if (!value?.startsWith('HTTP/1.1 200')) throw new Error(`${path}: ${value}`);
    if (pause_ms) await sleep(pause_ms);
  }
  socket.destroy();
}

async function main(port, plan) {
  const began = performance.now();
  await Promise.all(plan.map((client, index) => visit(port, client, index)));
  const seconds = (performance.now() - began) / 1000;
  const requests = plan.reduce((sum, client) => sum + client.requests, 0);
  console.log(JSON.stringify({ requests, seconds }));
}

main(Number(process.argv[2]), JSON.parse(process.argv[3]));
