/** Time by row of a source file. */

import type { Fn } from "../data/code";
import { cached } from "../data/recording";
import type { Source } from "../data/source";
import { NONE } from "../data/tree";
import { eachLabelled, type Sums, type Weights } from "./weights";

export interface RowTotals extends Sums {
  /** Self time by tier, for the rows that have any. */
  tiers: Map<number, Float64Array>;
  /** The outermost function that ran in each row. */
  fn: Map<number, number>;
}

/** Counts the frames of the functions that pass the test, which must all be in this source. */
export function rowTotals(weights: Weights, source: Source, test: (fn: Fn) => boolean): RowTotals {
  const { tree } = weights;
  const { frames, functions, tiers } = tree.code;
  const rowOfFrame = Int32Array.from(frames.fn, (fn, frame) =>
    test(functions[fn]) ? source.rowAt(frames.line[frame], frames.column[frame]) : NONE,
  );
  const size = source.line.length;
  const rows: RowTotals = {
    self: new Float64Array(size),
    total: new Float64Array(size),
    tiers: new Map(),
    fn: new Map(),
  };
  const rowOf = (node: number) => rowOfFrame[tree.frame[node]];
  eachLabelled(weights, size, rowOf, (node, row, outermost) => {
    if (outermost) {
      rows.total[row] += weights.total[node];
      rows.fn.set(row, tree.fn[node]);
    }
    if (!weights.self[node]) return;
    rows.self[row] += weights.self[node];
    const split = cached(rows.tiers, row, () => new Float64Array(tiers.length));
    split[frames.tier[tree.frame[node]]] += weights.self[node];
  });
  return rows;
}
