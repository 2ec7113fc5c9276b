/** Charges the runtime's work to the code that asked for it, as analysis/hotspots.py does. */

import type { Fn } from "../data/code";
import { ROOT, type Tree } from "../data/tree";
import { byFunction, sumsBy, type Weights } from "./weights";

export const isUsers = (fn: Fn) => fn.owner === "own" || fn.owner === "dependency";
const isService = (fn: Fn) =>
  fn.kind === "marker" && (fn.owner === "gc" || fn.owner === "compiler");

/** For each node, the innermost of its stack that is in own code or a dependency, or the root. */
function holders(tree: Tree): Int32Array {
  const users = tree.code.functions.map(isUsers);
  const holder = new Int32Array(tree.size);
  for (let node = ROOT + 1; node < tree.size; node++) {
    holder[node] = users[tree.fn[node]] ? node : holder[tree.parent[node]];
  }
  return holder;
}

/** The same weights, with the self time of builtins, runtime and native code given to its holder. */
export function charged(weights: Weights): Weights {
  const holder = holders(weights.tree);
  const self = new Float64Array(holder.length);
  for (let node = 0; node < self.length; node++) self[holder[node] || node] += weights.self[node];
  return { ...weights, self };
}

/** By function, the parts of the time charged to `fn` that are in a callee or in a service. */
export function chargedCallees({ tree, self }: Weights, fn: number): Float64Array {
  const { functions } = tree.code;
  const holder = holders(tree);
  const callee = new Int32Array(tree.size);
  const parts = new Float64Array(functions.length);
  for (let node = ROOT + 1; node < tree.size; node++) {
    if (holder[node] === node || tree.fn[holder[node]] !== fn) continue;
    const decides = tree.parent[node] === holder[node] || isService(functions[tree.fn[node]]);
    callee[node] = decides ? tree.fn[node] : callee[tree.parent[node]];
    parts[callee[node]] += self[node];
  }
  return parts;
}

/** By function of the user's, the total of `fn` that is charged to it. */
export function originsOf(weights: Weights, fn: number): Float64Array {
  const { tree } = weights;
  const holder = holders(tree);
  const origin = (node: number) => tree.fn[holder[node]];
  return sumsBy(weights, { ...byFunction(tree), of: origin, among: tree.nodesOf(fn) }).total;
}
