// A shop on Fastify and PostgreSQL, which prints the loopback port that it listens on.
// FAULTS lists those to plant: query-loop, upstream, sync-call, cpu and stall.
'use strict';

const catalog = require('./catalog.js');
const database = require('./database.js');
const invoices = require('./invoices.js');
const journal = require('./journal.js');
const orders = require('./orders.js');
const shipping = require('./shipping.js');

const REFRESH_MS = 1000;

const faults = new Set((process.env.FAULTS ?? '').split(','));
const loadProducts = faults.has('query-loop') ? orders.loadEachProduct : orders.loadAllProducts;
const quote = faults.has('upstream') ? shipping.askCarrier : shipping.rememberedQuote;
const render = faults.has('sync-call') ? invoices.renderInvoice : invoices.renderInvoiceAsync;
const search = faults.has('cpu') ? catalog.searchBySpelling : catalog.searchByPrefix;
const refresh = faults.has('stall') ? catalog.refreshCatalog : catalog.refreshCatalogWithMap;

const app = require('fastify')();

app.get('/products/:id', async function getProduct(request) {
  const { id } = request.params;
  const { rows } = await database.query('SELECT * FROM products WHERE id = $1', [id]);
  return rows[0];
});

app.get('/orders/:id', async function getOrder(request) {
  const order = await orders.loadOrder(request.params.id);
  const products = await loadProducts(order.product_ids);
  return { id: order.id, cents: products.reduce((sum, { cents }) => sum + cents, 0) };
});

app.get('/shipping/:id', async function getShipping(request) {
  const { cents } = await quote();
  return { id: request.params.id, cents };
});

app.get('/invoices/:id', async function getInvoice(request) {
  return render(request.params.id);
});

app.get('/search', async function getSearch(request) {
  return search(request.query.text);
});

app.addHook('onResponse', (request, reply, done) => {
  journal.note(`GET ${request.routeOptions.url}`, journal.now() - reply.elapsedTime);
  done();
});

// The pause counts from a refresh's end, so that a slow machine still has time to serve.
function startRefreshing() {
  const timer = setTimeout(function onRefreshDue() {
    refresh();
    timer.refresh();
  }, REFRESH_MS);
  return timer;
}

async function stop() {
  await app.close();
  await database.end();
}

async function main() {
  await catalog.load();
  await app.listen({ host: '127.0.0.1', port: 0 });
  console.log(app.server.address().port);
  journal.keep(startRefreshing, stop);
}

main();
