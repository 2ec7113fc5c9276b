// Takes the labels that a program gives its own work, through node:diagnostics_channel.
"use strict";
const native = require("native");
const context = require("./context");
const { subscribe } = require("./hooks");
const { newContext } = require("./requests");

const { NONE, UNSURE, IN_REQUEST, STEP } = context;
const { stringify } = JSON;

// As `Kind` in pipeline/hooks/ring.py.
const [LABELLED, SCOPED] = [12, 13];
const MOST_KEYS = 16;
const LONGEST_KEY = 40;
const LONGEST_VALUE = 100;
const MOST_SETS = 4096;

// Outside requests a set of labels keeps its number for good, since such work may never end.
const contextsByText = new Map();
const setsBySerial = [{ __proto__: null }];

function cleaned(given) {
  const labels = { __proto__: null };
  for (const key of Object.keys(given).slice(0, MOST_KEYS)) {
    const value = given[key];
    if (["string", "number", "boolean", "bigint"].includes(typeof value)) {
      labels[key.slice(0, LONGEST_KEY)] = `${value}`.slice(0, LONGEST_VALUE);
    }
  }
  return labels;
}

function outsideRequests(now, given) {
  const labels = cleaned({ ...setsBySerial[Math.floor(now / STEP)], ...given });
  const inherits = Object.keys(labels).length > Object.keys(given).length;
  let text = stringify(labels);
  if (setsBySerial.length >= MOST_SETS && !contextsByText.has(text)) {
    for (const key in labels) labels[key] = "(other)";
    text = stringify(labels);
  }
  if (!contextsByText.has(text)) {
    const number = setsBySerial.length * STEP;
    const hasRoom = setsBySerial.length < 2 * MOST_SETS;
    if (!hasRoom || !native.writeText(SCOPED, number, NONE, 0, 0, text)) return NONE;
    contextsByText.set(text, number);
    setsBySerial.push(labels);
  }
  return contextsByText.get(text) | (inherits ? now & UNSURE : 0);
}

// The current context, with more labels.
function withLabels(labels) {
  const now = context.current();
  if (!(now & IN_REQUEST)) return outsideRequests(now, labels);
  const number = newContext();
  const isTold = native.writeText(SCOPED, number, now, 0, 0, stringify(labels));
  return isTold ? number | (now & UNSURE) : now;
}

subscribe("truestack:labels", (given) => {
  const now = context.current();
  if (now & IN_REQUEST) native.writeText(LABELLED, now, 0, 0, 0, stringify(cleaned(given)));
  else context.enter(withLabels(cleaned(given)));
});

subscribe("tracing:truestack:start", (message) => {
  context.push(context.current());
  context.enter(withLabels(cleaned(message.labels)));
});
subscribe("tracing:truestack:end", context.pop);
