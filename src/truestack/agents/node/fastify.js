// Learns a request's pattern when Fastify makes its own object for it, which is before any hook or
// parser can end it. A hook of ours would be on the stack of the program's, and in its list of routes.
"use strict";

// Fastify assigns each decoration to a new request. Ours gets a setter, so it leaves nothing there.
function watchRoutes(fastify, onRoute) {
  const symbols = Object.getOwnPropertySymbols(fastify);
  const Request = fastify[symbols.find((symbol) => symbol.description === "fastify.Request")];
  const key = Symbol("truestack");
  fastify.decorateRequest(key, null);
  Object.defineProperty(Request.prototype, key, {
    set() {
      try {
        onRoute(this.raw, this.routeOptions.url);
      } catch {
        // The request must be served whatever becomes of its label.
      }
    },
  });
}

module.exports = { watchRoutes };
