'use strict';

const { note, now } = require('./journal.js');

async function askCarrier() {
  const asked = fetch(process.env.CARRIER_URL);
  const began = now();
  const response = await asked;
  note('askCarrier', began);
  return response.json();
}

let remembered;

function rememberedQuote() {
  return (remembered ??= askCarrier());
}

module.exports = { askCarrier, rememberedQuote };
