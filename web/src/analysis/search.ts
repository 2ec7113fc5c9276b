/** Finds the functions that a query names, as analysis/queries.py does for the terminal. */

import type { Code, Fn } from "../data/code";
import { sumsBy, type Weights } from "./weights";

const PLACE = /^(.+?):(\d{1,15})(?::(\d{1,15}))?$/s;
const PATTERN = /^\/(.+)\/(i?g?|gi)$/s;
const FOLDER = /^[\w./@ -]+\/$/;
/** Reports leave out the middle of a long path. */
const GAP = "…/";

type Position = [line: number, column: number];
type Choice = (functions: Fn[]) => Fn[];

/** By function, whether it matches. Null for no query, or for one that has a problem. */
export function matching(code: Code, query: string): boolean[] | null {
  if (!query.trim()) return null;
  for (const found of readings(code, query)) {
    if (found.length) {
      const matches = code.functions.map(() => false);
      for (const fn of found) matches[fn.id] = true;
      return matches;
    }
  }
  return searchProblem(query) ? null : code.functions.map(() => false);
}

/** What to say of a query that is a bad pattern. */
export function searchProblem(query: string): string | null {
  try {
    asPattern(query.trim());
    return null;
  } catch (error) {
    return `Bad pattern: ${(error as Error).message.split(": ").pop()?.toLowerCase()}`;
  }
}

/** The weight of the stacks that hold a match. */
export function matchedWeight(weights: Weights, matches: boolean[]): number {
  const among = weights.tree.nodesWhere((fn) => matches[fn.id]);
  return sumsBy(weights, { size: 1, of: () => 0, among }).total[0];
}

/** From the strictest. */
function* readings(code: Code, typed: string): Generator<Fn[]> {
  const query = typed.trim();
  const called = (name: string) =>
    code.functions.filter((fn) => fn.name === name || fn.bareName === name);
  yield called(typed);
  yield called(query);
  yield atPlace(code, code.functions, query);
  for (const split of query.matchAll(/:| +/g)) {
    const left = query.slice(0, split.index);
    const right = query.slice(split.index + split[0].length);
    yield split[0] === ":"
      ? among(code, called(right), left, (all) => all)
      : atPlace(code, called(left), right);
  }
  const lower = textTest(query.toLowerCase());
  yield withText(code, textTest(query));
  yield withText(code, (text) => lower(text.toLowerCase()));
  const pattern = searchProblem(query) ? null : asPattern(query);
  if (pattern) yield withText(code, (text) => pattern.test(text));
}

function withText(code: Code, test: (text: string) => boolean): Fn[] {
  const inFile = code.files.map((file) => file !== "" && test(file));
  return code.functions.filter((fn) => inFile[fn.file] || test(fn.name) || test(fn.bareName));
}

/** Whether a text contains the query, or fits it whole as a shell wildcard. */
function textTest(query: string): (text: string) => boolean {
  const wildcard = /[*?]/.test(query) ? asWildcard(query) : null;
  return (text) => text.includes(query) || (wildcard?.test(text) ?? false);
}

function asWildcard(query: string): RegExp | null {
  const source = query.replace(/\[(!?)(.[^\]]*)\]|\*+|[\\^$.+?()[\]{}|/]/gs, (part, not, set) => {
    if (set) return `[${not && "^"}${set.replace(/[\\^[\]]/g, "\\$&")}]`;
    return part[0] === "*" ? ".*" : part === "?" ? "." : `\\${part}`;
  });
  try {
    return new RegExp(`^${source}$`, "su");
  } catch {
    // A range that runs backwards fits nothing.
    return null;
  }
}

function asPattern(query: string): RegExp | null {
  const found = FOLDER.test(query) ? null : PATTERN.exec(query);
  return found && new RegExp(found[1], found[2].replace("g", ""));
}

function atPlace(code: Code, functions: Fn[], query: string): Fn[] {
  const place = PLACE.exec(query);
  if (!place) return [];
  const position: Position = [Number(place[2]), Number(place[3] ?? 0)];
  return among(code, functions, place[1], (inFiles) => at(code, inFiles, position));
}

/** What is chosen in the likeliest of the files that these words may mean. */
function among(code: Code, functions: Fn[], words: string, choose: Choice): Fn[] {
  for (const files of functions.length ? likeliestFirst(code, words) : []) {
    const chosen = choose(functions.filter((fn) => files.has(fn.path)));
    if (chosen.length) return chosen;
  }
  return [];
}

/** A whole path; or else the user's own files, from the top folder down; or else any. */
function likeliestFirst(code: Code, words: string): Set<string>[] {
  const files = filesNamed(code, words);
  if (files.has(words)) return [new Set([words]), files];
  const byDepth: Set<string>[] = [];
  for (const { owner, path } of words.includes(GAP) ? [] : code.functions) {
    if (owner !== "own" || !files.has(path)) continue;
    const depth = path.split("/").length;
    byDepth[depth] = (byDepth[depth] ?? new Set()).add(path);
  }
  return byDepth.length ? byDepth.filter(Boolean) : [files];
}

function filesNamed(code: Code, words: string): Set<string> {
  const parts = words.replace(/^(?:file:\/\/|(?:\.\.?\/)+)/, "").split(GAP);
  const ending = `/${parts.pop()?.replace(/^\//, "")}`;
  const head = `/${parts.join(GAP)}`;
  const fits = (path: string) =>
    (path.endsWith(ending) || path.replace(/#[0-9a-f]{8}$/, "").endsWith(ending)) &&
    path.includes(head);
  return new Set(code.files.filter((file) => file !== "" && fits(`/${file}`)));
}

/** Those that start there; or else run there; or else are the innermost around it. */
function at({ frames }: Code, functions: Fn[], place: Position): Fn[] {
  const isThere = ([line, column]: Position) => line === place[0] && [0, column].includes(place[1]);
  const starting = functions.filter((fn) => isThere(start(fn)));
  if (starting.length) return starting;
  const runs = new Map(functions.map((fn) => [fn.id, [] as Position[]]));
  frames.fn.forEach((fn, frame) => {
    if (frames.line[frame]) runs.get(fn)?.push([frames.line[frame], frames.column[frame]]);
  });
  const running = functions.filter((fn) => runs.get(fn.id)?.some(isThere));
  if (running.length) return running;
  // A script's top level is also around all its functions that were never sampled.
  const around = functions.filter(
    (fn) =>
      precedes([1, 1], start(fn)) &&
      precedes(start(fn), place) &&
      runs.get(fn.id)?.some((each) => precedes(place, each)),
  );
  const holds = (outer: Fn, fn: Fn) => fn.file === outer.file && precedes(start(outer), start(fn));
  return around.filter((outer) => !around.some((fn) => holds(outer, fn)));
}

const start = (fn: Fn): Position => [fn.line, fn.column];
const precedes = (a: Position, b: Position) => (a[0] - b[0] || a[1] - b[1]) < 0;
