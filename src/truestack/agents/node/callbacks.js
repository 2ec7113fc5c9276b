// Carries the context to callbacks, and ties each job of the thread pool to the code that queued it.
"use strict";
const native = require("native");
const asyncHooks = require("node:async_hooks");
const { isPromise } = require("node:util").types;
const { promiseHooks } = require("node:v8");
const context = require("./context");
const hooks = require("./hooks");
const requests = require("./requests");

const { AsyncResource, asyncWrapProviders, createHook, executionAsyncResource } = asyncHooks;
const { NONE, UNSURE, shared } = context;

// Connections and the like, which outlive whoever opened them, and then serve others.
const SHARED = new RegExp(
  "^(?:(?:TCP|PIPE)(?:SERVER)?WRAP|(?:TLS|UDP|TTY|SIGNAL|FSEVENT)WRAP|JSSTREAM|MESSAGEPORT|WORKER|" +
    "DNSCHANNEL|STATWATCHER|HTTP2SESSION|HTTPINCOMINGMESSAGE|PROMISE)$",
);
const OF_THE_POOL = /^(?:FSREQ\w+|ZLIB|GET\w+INFOREQWRAP|FILEHANDLECLOSEREQ|(?!HTTP)\w+REQUEST)$/;
const [IGNORED, CALLBACK, POOL_JOB] = [1, 2, 3];

// The context of a resource's callbacks; and who queued a job.
const Stamp = context.hiddenField();
const Origin = context.hiddenField();
const kinds = { __proto__: null };

// A regular expression would change RegExp.$1 under the program, so each type is told beforehand.
for (const type of [...Object.keys(asyncWrapProviders), "Timeout", "Immediate", "Microtask"]) {
  kinds[type] = SHARED.test(type) ? IGNORED : OF_THE_POOL.test(type) ? POOL_JOB : CALLBACK;
}

function init(id, type, trigger, resource) {
  const now = shared[0];
  if (type === "TickObject") return stamp(resource, contextOfTick(resource.args, now));
  const kind = kinds[type];
  if (kind === IGNORED) return;
  // The program makes an AsyncResource to say whose work something is.
  const isBound = kind === undefined && resource instanceof AsyncResource;
  stamp(resource, isBound ? now : doubted(now));
  // Any other type is an addon's.
  if (kind === POOL_JOB || (kind === undefined && !isBound)) {
    Origin.set(resource, { callers: native.callers(), context: now });
  }
}

// A callback may drain a queue that holds other requests' work, and nothing tells when it does.
function doubted(number) {
  return number === NONE ? NONE : number | UNSURE;
}

// A stream's events, such as the end of a body, come in ticks that have the stream as an argument.
function contextOfTick(args, now) {
  for (let index = 0; args !== undefined && index < args.length; index++) {
    const own = requests.contextOf(args[index]);
    if (own !== undefined) return own;
  }
  return doubted(now);
}

function stamp(resource, number) {
  if (number !== NONE || Stamp.get(resource)) Stamp.set(resource, number);
}

function before() {
  const resource = executionAsyncResource();
  if (shared[1]) {
    shared[1] = 0;
    const origin = Origin.get(resource);
    if (origin !== undefined) native.tieJob(origin.callers, origin.context);
  }
  // Promises come here too, once the program has hooks of its own.
  const stamped = Stamp.get(resource) ?? requests.contextOf(resource);
  context.push(stamped ?? (isPromise(resource) ? undefined : NONE));
}

function after() {
  context.pop();
  requests.lookOver();
  hooks.stopIfAbandoned();
}

// Node would also start to track promises, which is slow, and shows when one is printed.
function enableWithoutPromises(hook) {
  const createPromiseHook = promiseHooks.createHook;
  promiseHooks.createHook = () => () => {};
  try {
    hook.enable();
  } finally {
    promiseHooks.createHook = createPromiseHook;
  }
}

function guardedInit(id, type, trigger, resource) {
  try {
    init(id, type, trigger, resource);
  } catch {
    // Node ends the program if a hook throws, as this may at the end of the stack.
  }
}

const hook = createHook({ init: guardedInit, before, after });
enableWithoutPromises(hook);
hooks.onStop(() => hook.disable());
