// Finds the pattern at which a layer of Express mounts a router or an app. Its words are always the
// program's: those of a URL may be secrets, and are of any number.
"use strict";

// How Express 4 ends the expression that it makes of a string.
const END_OF_A_MOUNT = "\\/?(?=\\/|$)";
const HIDDEN_EXPRESSION = "/(regexp)";

// Most versions keep a layer's last match in it, so a copy takes ours.
const standIns = new WeakMap();

function matchOf(layer, path) {
  if (!standIns.has(layer)) standIns.set(layer, { __proto__: Object.getPrototypeOf(layer), ...layer });
  const standIn = standIns.get(layer);
  const match = standIn.match(path);
  return match === true ? { path: standIn.path, params: standIn.params } : match || undefined;
}

// `match` is what the layer made of `path`. Undefined if it cannot be told.
function patternOf(layer, path, match) {
  const { rawPath, matchers, regexp } = layer;
  if (match.path === "") return "";
  if (regexp) {
    const spell = (word) => spellingIn(regexp.source, word);
    return (regexp.source.endsWith(END_OF_A_MOUNT) && rebuilt(layer, match, spell)) || `${regexp}`;
  }
  const index = matchers.findIndex((matcher) => matcher(path));
  if (rawPath !== undefined) return `${Array.isArray(rawPath) ? rawPath[index] : rawPath}`;
  // Express 5 at first kept nothing but these functions.
  if (matchers[index].name === "regexpMatcher") return HIDDEN_EXPRESSION;
  return rebuilt(layer, match, (word, before, after) => {
    const takes = (other) => {
      const text = encodeURI(before + other + after);
      return matchOf(layer, text)?.path === text;
    };
    if (takes(`${word}0`)) return undefined;
    return takes(word.toLowerCase()) ? word.toLowerCase() : word;
  });
}

// As the source of a regular expression has it, if that has it as plain text.
function spellingIn(source, word) {
  const plain = source.replaceAll("\\", "");
  const at = plain.toLowerCase().indexOf(word.toLowerCase());
  return at < 0 ? undefined : plain.slice(at, at + word.length);
}

// The matched text, with each parameter's name in the place of its value, and the rest as `spell` has it.
function rebuilt(layer, { path, params }, spell) {
  const text = decodeURIComponent(path);
  let pattern = "";
  let done = 0;
  function addWords(end) {
    while (done < end) {
      const slash = text.indexOf("/", done + 1);
      const next = slash < 0 || slash > end ? end : slash;
      const word = text.slice(done, next);
      const spelt = word === "/" ? word : spell(word, text.slice(0, done), text.slice(next));
      if (spelt === undefined) return false;
      pattern += spelt;
      done = next;
    }
    return true;
  }
  for (const name of Object.keys(params).filter((each) => params[each])) {
    const value = valueIn(params, name);
    const at = placeOf(layer, text, done, name, value);
    if (at < 0 || !addWords(at)) return undefined;
    const sign = Array.isArray(params[name]) ? "*" : ":";
    pattern += name >= 0 ? "*" : sign + name;
    done = at + value.length;
  }
  return addWords(text.length) ? pattern : undefined;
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

module.exports = { matchOf, patternOf };
