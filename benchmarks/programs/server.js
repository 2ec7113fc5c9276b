// A Fastify service on a free loopback port, which it leaves in the file `port` for load.js.
'use strict';

const { createHash } = require('node:crypto');
const { renameSync, writeFileSync } = require('node:fs');
const { noteExit, requirePackage } = require('./harness.js');

const app = requirePackage('fastify')();

const item = { type: 'object', properties: { id: { type: 'integer' }, name: { type: 'string' } } };
const items = Array.from({ length: 500 }, (_, id) => ({ id, name: `item ${(id * 7919) % 500}` }));

app.get('/items/:id', { schema: { params: item, response: { 200: item } } }, async (request) => {
  return items[request.params.id % items.length];
});
app.get('/search', async (request) => {
  const found = items.filter(({ name }) => name.includes(request.query.text));
  return found.sort((a, b) => a.name.localeCompare(b.name)).slice(0, 10);
});
app.post('/orders', { schema: { body: { type: 'array', items: item } } }, async (request) => {
  return { receipt: createHash('sha256').update(JSON.stringify(request.body)).digest('hex') };
});
app.post('/stop', (request, reply) => {
  reply.send('stopping');
  app.close();
});

noteExit();
app.listen({ host: '127.0.0.1', port: 0 }).then(() => {
  writeFileSync('port.new', String(app.server.address().port));
  renameSync('port.new', 'port');
});
