/** Time by function, and what there is to know about one function. */

import { NONE } from "../data/tree";
import { byFunction, eachLabelled, sumsBy, type Weights } from "./weights";

export class FunctionTotals {
  readonly self: Float64Array;
  readonly total: Float64Array;
  /** The parts of the total in which the function's frame was inlined, async or unsure. */
  readonly inlined: Float64Array;
  readonly async: Float64Array;
  readonly unsure: Float64Array;
  private readonly byTier: Float64Array;
  private readonly tierCount: number;

  constructor(readonly weights: Weights) {
    const { tree } = weights;
    const { functions, frames, tiers } = tree.code;
    const zeros = () => new Float64Array(functions.length);
    [this.self, this.total, this.inlined, this.async] = [zeros(), zeros(), zeros(), zeros()];
    this.tierCount = tiers.length;
    this.byTier = new Float64Array(functions.length * tiers.length);
    eachLabelled(weights, byFunction(tree), (node, fn, outermost) => {
      const frame = tree.frame[node];
      this.self[fn] += weights.self[node];
      this.byTier[fn * tiers.length + frames.tier[frame]] += weights.self[node];
      if (!outermost) return;
      this.total[fn] += weights.total[node];
      if (frames.inlined[frame]) this.inlined[fn] += weights.total[node];
      if (frames.awaits[frame]) this.async[fn] += weights.total[node];
    });
    const doubted = (node: number) => (tree.doubt[node] ? tree.fn[node] : NONE);
    this.unsure = sumsBy(weights, { size: functions.length, of: doubted }).total;
  }

  /** Self time by tier. */
  tiers(fn: number): Float64Array {
    return this.byTier.subarray(fn * this.tierCount, (fn + 1) * this.tierCount);
  }
}

/** By function, the weight of the stacks in which it calls `fn`. */
export function callersOf(weights: Weights, fn: number): Float64Array {
  const { tree } = weights;
  const caller = (node: number) => tree.fn[tree.parent[node]];
  return sumsBy(weights, { ...byFunction(tree), of: caller, among: tree.nodesOf(fn) }).total;
}

/** By function, the weight of the stacks in which `fn` calls it. */
export function calleesOf(weights: Weights, fn: number): Float64Array {
  const { tree } = weights;
  const among = Int32Array.from(tree.nodesOf(fn).flatMap((node) => tree.children(node))).sort();
  return sumsBy(weights, { ...byFunction(tree), among }).total;
}
