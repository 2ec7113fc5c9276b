// node addon.js SPIN: queues more of both kinds of work than the pool has threads.
"use strict";
const tracing = require("node:diagnostics_channel").tracingChannel("truestack");

const queue = require(process.argv[2]);
const leftCaller = () => void queue(0);
const rightCaller = () => void queue(1);

for (let round = 0; round < 12; round++) {
  tracing.traceSync(leftCaller, { labels: { side: "left" } });
  tracing.traceSync(rightCaller, { labels: { side: "right" } });
}
