// Adds up requests for each route.
'use strict';

const { Histogram } = require('./histogram.js');

const NUMERIC_SEGMENT = /\/\d+(?=\/|$)/g;

function routeOf(path) {
  return path.replace(NUMERIC_SEGMENT, '/:id');
}

class Traffic {
  requests = 0;
  routes = new Map();

  addAll(rows) {
    for (const row of rows) this.add(row);
  }

  add(row) {
    this.requests++;
    if (row.status === '304') return;
    this.latenciesOf(routeOf(row.path)).add(Number(row.millis));
  }

  latenciesOf(route) {
    if (!this.routes.has(route)) this.routes.set(route, new Histogram());
    return this.routes.get(route);
  }

  costliest(count) {
    return [...this.routes]
      .map(([route, times]) => ({ route, seconds: times.sum / 1000, p99: times.quantile(0.99) }))
      .sort((a, b) => b.seconds - a.seconds)
      .slice(0, count);
  }
}

module.exports = { Traffic };
