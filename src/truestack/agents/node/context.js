// The context in which the thread runs: a request, labels of the program's own, or none.
//
// It is a number of 24 bits, which fits in a promise: a serial, a flag of native/node_queues.c,
// whether it is of a request, and whether it may be wrong. native/await_hook.c carries it through
// promises, and ./callbacks through all else. pipeline/hooks/contexts.py reads what each serial stands for.
"use strict";
const native = require("native");

const NONE = 0;
const UNSURE = 1;
const IN_REQUEST = 2;
const STEP = 8;
const LIMIT = 1 << 24;

// The current context, and whether a job of the thread pool is being completed: see native/node.h.
const shared = new Uint32Array(native.shared);
// The contexts to go back to. -1 for a callback that has changed nothing.
const outer = new Int32Array(256);
let depth = 0;

function current() {
  return shared[0];
}

function enter(context) {
  if (context !== shared[0]) native.enter(context);
}

// Without a context, it only pairs with a `pop`.
function push(context) {
  if (depth < outer.length) {
    outer[depth] = context === undefined ? -1 : shared[0];
    if (context !== undefined) enter(context);
  }
  depth++;
}

function pop() {
  if (depth > 0 && --depth < outer.length && outer[depth] >= 0) enter(outer[depth]);
}

// Makes a way to keep a value on any object, where nothing of the program's can see it.
function hiddenField() {
  class Given {
    constructor(object) {
      return object;
    }
  }
  return class Field extends Given {
    #value;
    static get(object) {
      return #value in object ? object.#value : undefined;
    }
    static set(object, value) {
      if (!(#value in object)) new Field(object);
      object.#value = value;
    }
  };
}

module.exports = {
  NONE,
  UNSURE,
  IN_REQUEST,
  STEP,
  LIMIT,
  shared,
  current,
  enter,
  push,
  pop,
  hiddenField,
};
