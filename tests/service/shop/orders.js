'use strict';

const database = require('./database.js');
const { note, now } = require('./journal.js');

async function loadOrder(id) {
  const { rows } = await database.query('SELECT * FROM orders WHERE id = $1', [id]);
  return rows[0];
}

async function loadEachProduct(ids) {
  const products = [];
  for (const id of ids) {
    const began = now();
    const { rows } = await database.query('SELECT * FROM products WHERE id = $1', [id]);
    note('loadEachProduct', began);
    products.push(rows[0]);
  }
  return products;
}

async function loadAllProducts(ids) {
  const { rows } = await database.query('SELECT * FROM products WHERE id = ANY($1)', [ids]);
  return rows;
}

module.exports = { loadOrder, loadEachProduct, loadAllProducts };
