/** Amounts by distinct stack, laid on any of a recording's trees when first needed. */

import type { TreeName } from "../data/document";
import { cached, type Fold, type Recording } from "../data/recording";
import { FunctionTotals } from "./functions";
import { type Weights, weigh } from "./weights";

export class StackAmounts {
  /** Whoever makes it fills these, before it is used. */
  readonly weights: Float64Array;
  readonly counts: Float64Array;
  private readonly weighed = new Map<string, Weights>();
  private readonly summed = new Map<Weights, FunctionTotals>();

  constructor(private readonly recording: Recording) {
    this.weights = new Float64Array(recording.data.stacks.owner.length);
    this.counts = this.weights.slice();
  }

  on(name: TreeName, folds: readonly Fold[], amounts: "weights" | "counts" = "weights"): Weights {
    return cached(this.weighed, [name, amounts, ...folds].join(), () => {
      const { tree, leaf } = this.recording.stacks(name, folds);
      return weigh(tree, this[amounts], leaf);
    });
  }

  /** As `on`, with the self weight of each stack given to its holder. */
  charged(name: TreeName, folds: readonly Fold[]): Weights {
    return cached(this.weighed, [name, "charged", ...folds].join(), () => {
      const { tree, holder } = this.recording.stacks(name, folds);
      return { ...this.on(name, folds), self: weigh(tree, this.weights, holder).self };
    });
  }

  functions(name: TreeName, folds: readonly Fold[]): FunctionTotals {
    const weights = this.on(name, folds);
    return cached(this.summed, weights, () => new FunctionTotals(weights));
  }
}
