// What our scripts share: subscriptions that cannot fail, and their end when the recording has ended.
"use strict";
const native = require("native");
const { channel } = require("node:diagnostics_channel");

// As `Kind` in pipeline/hooks/ring.py.
const [STARTED, FAILED] = [3, 4];
const CALLS_BETWEEN_CHECKS = 256;

const stoppers = [];
let callsLeft = CALLS_BETWEEN_CHECKS;

// For when nobody reads our records any more, as after `record --duration`.
function onStop(stopper) {
  stoppers.push(stopper);
}

function stopIfAbandoned() {
  if (--callsLeft > 0) return;
  callsLeft = CALLS_BETWEEN_CHECKS;
  if (native.isAbandoned()) while (stoppers.length) stoppers.pop()();
}

function subscribe(name, take) {
  function onMessage(message) {
    try {
      take(message);
    } catch {
      // Node would raise it as an uncaught exception, and a program can publish anything.
    }
  }
  // Node holds a channel only weakly, so the stopper keeps it.
  const subscribed = channel(name);
  subscribed.subscribe(onMessage);
  onStop(() => subscribed.unsubscribe(onMessage));
}

function start(loadParts) {
  try {
    loadParts();
  } catch (error) {
    native.writeText(FAILED, 0, 0, 0, 0, `${error?.message}`);
  }
  native.write(STARTED, 0, 0, 0, 0);
}

module.exports = { onStop, stopIfAbandoned, subscribe, start };
