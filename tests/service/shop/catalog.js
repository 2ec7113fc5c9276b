// The products' names, kept in memory for searching.
'use strict';

const database = require('./database.js');
const { note, now } = require('./journal.js');

const RESULTS = 10;
// Twice the shortest stall, however fast the machine is.
const LEAST_REFRESH_MS = Number(process.env.HOLD_MS ?? 100);

let products = [];

async function load() {
  products = (await database.query('SELECT id, name FROM products')).rows;
}

function refreshCatalog() {
  const began = now();
  do {
    const distinct = [];
    for (const product of products) {
      let at = 0;
      while (at < distinct.length && distinct[at].name !== product.name) at++;
      distinct[at] = product;
    }
    products = distinct;
  } while (now() - began < LEAST_REFRESH_MS);
  note('refreshCatalog', began);
}

function refreshCatalogWithMap() {
  products = [...new Map(products.map((product) => [product.name, product])).values()];
}

function editDistance(a, b) {
  const row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 0; i < a.length; i++) {
    let diagonal = row[0]++;
    for (let j = 0; j < b.length; j++) {
      const replaced = diagonal + (a[i] === b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = Math.min(replaced, diagonal + 1, row[j] + 1);
    }
  }
  return row[b.length];
}

function searchBySpelling(text) {
  const began = now();
  const found = products.filter(({ name }) => editDistance(name, text) < name.length - 2);
  note('searchBySpelling', began);
  return found.slice(0, RESULTS);
}

function searchByPrefix(text) {
  return products.filter(({ name }) => name.startsWith(`product ${text}`)).slice(0, RESULTS);
}

module.exports = { load, refreshCatalog, refreshCatalogWithMap, searchBySpelling, searchByPrefix };
