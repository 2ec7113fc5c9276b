// node -r ballast.js ...: first fills the heap with BALLAST_MB of small objects, as a cache would.
'use strict';

const { getHeapStatistics } = require('node:v8');

const wanted = process.env.BALLAST_MB * 2 ** 20;
globalThis.ballast = [];
for (let id = 0; getHeapStatistics().used_heap_size < wanted; ) {
  const page = [];
  while (page.length < 50_000) page.push({ id, tags: [id, id + 1], owner: { id: id++ } });
  globalThis.ballast.push(page);
}
