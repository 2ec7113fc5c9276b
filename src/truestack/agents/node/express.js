// Finds the pattern of the route that Express 4 or 5 has chosen, with the paths at which its routers
// are mounted. Express keeps those only as matchers, so each is asked what it makes of the request.
// Nothing of Express's is changed.
"use strict";
const { matchOf, patternOf } = require("./express_mounts");

const DEEPEST_MOUNT = 16;

// For each route: the ways to it, each with its own layer and those that mount a router or an app.
const waysByRoute = new WeakMap();

// Undefined if it cannot be told.
function expressPattern(request, route) {
  if (!Array.isArray(route?.stack) || route.path === undefined) return undefined;
  const ways = waysByRoute.get(route) ?? findWays(request.app, route);
  if (ways.length) waysByRoute.set(route, ways);
  const prefix = prefixAlong(ways, request);
  if (prefix === undefined) return undefined;
  return prefix && route.path === "/" ? prefix : `${prefix}${route.path}`;
}

// Express 4 throws if it is asked for `router`.
function layersOf(handle) {
  return (handle.lazyrouter ? handle._router : (handle.router ?? handle))?.stack ?? [];
}

function findWays(app, route) {
  // An app hides the one that it mounts in a closure, but that one knows its parent.
  const apps = [];
  for (; typeof app === "function" && apps.length < DEEPEST_MOUNT; app = app.parent) apps.push(app);
  const ways = [];
  function search(handle, mounts) {
    for (const layer of layersOf(handle)) {
      if (layer.route === route) ways.push({ mounts, layer });
      if (layer.route || mounts.length === DEEPEST_MOUNT) continue;
      const inner = layer.name === "mounted_app" ? apps[apps.indexOf(handle) - 1] : layer.handle;
      if (inner) search(inner, [...mounts, layer]);
    }
  }
  if (apps.length) search(apps[apps.length - 1], []);
  return ways;
}

// `baseUrl` is exact while the route runs. An error or a next() takes it back.
function prefixAlong(ways, { baseUrl, originalUrl }) {
  for (const { mounts } of ways) {
    const found = follow(mounts, baseUrl ?? "");
    if (found?.rest === "") return found.prefix;
  }
  const path = originalUrl.split("?", 1)[0];
  for (const { mounts, layer } of ways) {
    const found = follow(mounts, path);
    if (found && matchOf(layer, found.rest || "/")) return found.prefix;
  }
  return undefined;
}

function follow(mounts, rest) {
  let prefix = "";
  for (const layer of mounts) {
    const match = matchOf(layer, rest || "/");
    const pattern = match && patternOf(layer, rest || "/", match);
    if (pattern === undefined) return undefined;
    prefix += pattern.endsWith("/") ? pattern.slice(0, -1) : pattern;
    rest = rest.slice(match.path.length);
  }
  return { prefix, rest };
}

module.exports = { expressPattern };
