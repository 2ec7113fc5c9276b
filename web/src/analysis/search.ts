/** Finds functions by name or file. */

import type { Code } from "../data/code";
import { sumsBy, type Weights } from "./weights";

/** By function, whether it matches. A query is text in any case, or a /regular expression/. */
export function matching(code: Code, query: string): boolean[] | null {
  if (!query) return null;
  const pattern = asPattern(query);
  const inFile = code.files.map((file) => file !== "" && pattern.test(file));
  return code.functions.map((fn) => inFile[fn.file] || pattern.test(fn.name));
}

function asPattern(query: string): RegExp {
  if (/^\/.+\/$/.test(query)) {
    try {
      return new RegExp(query.slice(1, -1), "i");
    } catch {
      // Half typed, so it is taken as text.
    }
  }
  return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
}

/** The weight of the stacks that hold a match. */
export function matchedWeight(weights: Weights, matches: boolean[]): number {
  const among = weights.tree.nodesWhere((fn) => matches[fn.id]);
  return sumsBy(weights, { size: 1, of: () => 0, among }).total[0];
}
