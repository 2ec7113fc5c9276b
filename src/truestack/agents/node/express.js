// Finds the pattern of the route that Express 4 or 5 has chosen, with the paths at which its routers
// are mounted. Express keeps those only as matchers, so each is asked what it makes of the request.
// Nothing of Express's is changed.
"use strict";

const DEEPEST_MOUNT = 16;

// For each route: the ways to it, each with its own layer and those that mount a router or an app.
const waysByRoute = new WeakMap();
// Most versions keep a layer's last match in it, so a copy takes ours.
const standIns = new WeakMap();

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
    const pattern = match && patternOf(layer, match);
    if (pattern === undefined) return undefined;
    prefix += pattern.endsWith("/") ? pattern.slice(0, -1) : pattern;
    rest = rest.slice(match.path.length);
  }
  return { prefix, rest };
}

function matchOf(layer, path) {
  if (!standIns.has(layer)) standIns.set(layer, { __proto__: Object.getPrototypeOf(layer), ...layer });
  const standIn = standIns.get(layer);
  const match = standIn.match(path);
  return match === true ? { path: standIn.path, params: standIn.params } : match || undefined;
}

// The matched text, with each parameter's name in the place of its value.
function patternOf(layer, { path, params }) {
  const names = Object.keys(params).filter((name) => params[name]);
  if (names.length === 0) return path;
  const text = decodeURIComponent(path);
  let pattern = "";
  let done = 0;
  for (const name of names) {
    const value = valueIn(params, name);
    const at = placeOf(layer, text, done, name, value);
    if (at < 0) return undefined;
    const sign = Array.isArray(params[name]) ? "*" : ":";
    pattern += text.slice(done, at) + (name >= 0 ? "*" : sign + name);
    done = at + value.length;
  }
  return pattern + text.slice(done);
}

function valueIn(params, name) {
  return Array.isArray(params[name]) ? params[name].join("/") : params[name];
}

// A value may also occur in the fixed text, as in /users/users. Its own place is where a change
// changes the parameter.
function placeOf(layer, text, from, name, value) {
  const first = text.indexOf(value, from);
  if (first === text.lastIndexOf(value)) return first;
  for (let at = first; at >= 0; at = text.indexOf(value, at + 1)) {
    const doubled = encodeURI(text.slice(0, at) + value + text.slice(at));
    const params = matchOf(layer, doubled)?.params;
    if (params && valueIn(params, name) === value + value) return at;
  }
  return -1;
}

module.exports = { expressPattern };
