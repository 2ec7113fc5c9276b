// The oracle: how many bytes some work allocates, by V8's own count of its heap.
"use strict";
const v8 = require("node:v8");

function allocatedBy(work) {
  const profiler = new v8.GCProfiler();
  profiler.start();
  const before = v8.getHeapStatistics().used_heap_size;
  work();
  let bytes = v8.getHeapStatistics().used_heap_size - before;
  for (const { beforeGC, afterGC } of profiler.stop().statistics) {
    bytes += beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize;
  }
  return bytes;
}

module.exports = { allocatedBy };
