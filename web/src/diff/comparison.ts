/** Two runs on one tree, and how their changes are written. */

import { type Weights, weigh } from "../analysis/weights";
import { type Code, readCode } from "../data/code";
import type { Change, ComparisonData, FunctionChange } from "../data/document";
import { readTree } from "../data/tree";
import { amountText, percent } from "../ui/format";

export class Comparison {
  readonly code: Code;
  readonly weights: Record<"before" | "after" | "both", Weights>;
  readonly changes: Map<number, FunctionChange>;

  constructor(readonly data: ComparisonData) {
    this.code = readCode(data);
    const { tree, moved } = readTree(this.code, data.tree);
    const mean = Float64Array.from(data.before, (before, node) => (before + data.after[node]) / 2);
    this.weights = {
      before: weigh(tree, data.before, moved),
      after: weigh(tree, data.after, moved),
      both: weigh(tree, mean, moved),
    };
    this.changes = new Map(data.changes.map((change) => [change.fn, change]));
  }

  amount(weight: number): string {
    return amountText(weight, this.data.unit);
  }

  delta({ before, after }: Amounts): string {
    return sign(after - before) + this.amount(Math.abs(after - before));
  }
}

type Amounts = Pick<Change, "before" | "after">;

const sign = (delta: number) => (delta < 0 ? "−" : delta > 0 ? "+" : "");

/** Only a whole function is new or gone, and not one of the paths to it. */
export function relative({ before, after }: Amounts, row?: FunctionChange): string {
  if (row?.novelty) return row.novelty;
  if (!before) return after ? "from 0" : "";
  return sign(after - before) + percent(Math.abs(after - before), before);
}
