// Gives each HTTP request a context, and tells the recorder of its start, its route and its end.
// Of a request only the method and the path are read: no query string, and no other header.
"use strict";
const native = require("native");
const { executionAsyncResource } = require("node:async_hooks");
const context = require("./context");
const { expressPattern } = require("./express");
const { watchRoutes } = require("./fastify");
const { subscribe } = require("./hooks");

// As `Kind` in pipeline/hooks/ring.py.
const [BEGAN, ROUTED, ANSWERED] = [9, 10, 11];
const LONGEST_PATH = 256;
const MOST_OPEN = 1 << 16;
// Each open request is looked at this often, divided by their number.
const LOOK_EVERY_NS = 50000;

// On a request's stream, and on the parser that reads its body.
const Served = context.hiddenField();
const open = new Map();
let nextLook = 0;
let lastContext = context.IN_REQUEST;

// For a request, or a part of one. The numbers come round again after two million.
function newContext() {
  do lastContext = (lastContext + context.STEP) % context.LIMIT;
  while (open.has(lastContext));
  return lastContext;
}

class Request {
  constructor(method, incoming, outgoing) {
    this.context = newContext();
    this.method = method;
    this.incoming = incoming;
    this.outgoing = outgoing;
    this.expressRoute = this.pattern = undefined;
  }

  // False if it cannot be followed.
  begin(url) {
    const text = `${this.method} ${withoutQuery(url)}`;
    if (open.size >= MOST_OPEN || !native.writeText(BEGAN, this.context, 0, 0, 0, text)) return false;
    open.set(this.context, this);
    Served.set(this.incoming, this);
    return true;
  }

  name(pattern) {
    if (pattern === undefined || pattern === this.pattern) return;
    this.pattern = pattern;
    native.writeText(ROUTED, this.context, 0, 0, 0, `${this.method} ${pattern}`);
  }

  askExpress() {
    const route = this.incoming.route;
    if (route === this.expressRoute) return;
    this.expressRoute = route;
    this.name(expressPattern(this.incoming, route));
  }

  end() {
    if (this.incoming === undefined) return;
    open.delete(this.context);
    try {
      this.askExpress();
    } finally {
      native.write(ANSWERED, this.context, 0, 0, 0);
      this.incoming = this.outgoing = this.expressRoute = undefined;
    }
  }
}

function withoutQuery(url) {
  let end = 0;
  const longest = url.length < LONGEST_PATH ? url.length : LONGEST_PATH;
  while (end < longest && url[end] !== "?" && url[end] !== "#") end++;
  return url.slice(0, end);
}

// That of the open request to which this belongs, if it does.
function contextOf(value) {
  const request = typeof value === "object" && value !== null ? Served.get(value) : undefined;
  return request?.incoming && request.context;
}

// Express tells nobody of its route, and Node tells nobody when a client has gone.
function lookOver() {
  if (open.size === 0) return;
  const now = native.now();
  if (now < nextLook) return;
  nextLook = now + open.size * LOOK_EVERY_NS;
  try {
    open.forEach(lookAt);
  } catch {
    // A getter of the program's has thrown.
  }
}

function lookAt(request) {
  if (request.outgoing.destroyed) request.end();
  else request.askExpress();
}

subscribe("http.server.request.start", ({ request: incoming, response }) => {
  const request = new Request(incoming.method, incoming, response);
  if (!request.begin(incoming.url)) return context.enter(context.NONE);
  Served.set(executionAsyncResource(), request);
  context.enter(request.context);
});
subscribe("http.server.response.finish", ({ request }) => Served.get(request)?.end());

// The stream's handler comes in a tick, which ./callbacks knows by its arguments.
subscribe("http2.server.stream.start", ({ stream, headers }) => {
  new Request(headers[":method"], stream, stream).begin(headers[":path"] ?? "");
});
subscribe("http2.server.stream.close", ({ stream }) => Served.get(stream)?.end());

subscribe("fastify.initialization", ({ fastify }) => {
  watchRoutes(fastify, (raw, pattern) => Served.get(raw.stream ?? raw)?.name(pattern));
});
subscribe("tracing:fastify.request.handler:start", ({ request: { raw }, route }) => {
  const request = Served.get(raw.stream ?? raw);
  context.push(request?.context);
  request?.name(route.url);
});
subscribe("tracing:fastify.request.handler:end", context.pop);

module.exports = { contextOf, lookOver, newContext };
