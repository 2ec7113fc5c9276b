// Counts values in buckets that widen as the values grow.
'use strict';

const LIMITS = Array.from({ length: 160 }, (_, index) => Math.ceil(1.05 ** index));

function bucketOf(value) {
  let bucket = 0;
  while (bucket < LIMITS.length - 1 && LIMITS[bucket] < value) bucket++;
  return bucket;
}

class Histogram {
  counts = new Uint32Array(LIMITS.length);
  total = 0;
  sum = 0;

  add(value) {
    this.counts[bucketOf(value)]++;
    this.total++;
    this.sum += value;
  }

  quantile(share) {
    let seen = 0;
    return LIMITS[this.counts.findIndex((count) => (seen += count) >= share * this.total)];
  }
}

module.exports = { Histogram };
