// Leaves the tiers to V8.
'use strict';

const { outer } = require('./chain.js');

module.exports = function plain(name = 'plain') {
  for (let i = 0; i < 3000; i++) outer('', 10);
  [name].forEach((each) => outer(each, 10));
};
