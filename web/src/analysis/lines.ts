/** Time by row of a source file. */

import { cached } from "../data/recording";
import type { Source } from "../data/source";
import { NONE } from "../data/tree";
import { eachLabelled, type Sums, sumsBy, type Weights } from "./weights";

export interface RowTotals extends Sums {
  /** Self time by tier, for the rows that have any. */
  tiers: Map<number, Float64Array>;
  /** The outermost function that ran in each row. */
  fn: Map<number, number>;
  /** The time in frames that have no line, such as those of a tier that records none. */
  unplaced: { self: number; total: number };
}

/** Counts the nodes given, whose functions must all be in this source. */
export function rowTotals(weights: Weights, source: Source, among: number[]): RowTotals {
  const { tree } = weights;
  const { frames, tiers } = tree.code;
  const size = source.line.length;
  const lacksLine = (node: number) => (frames.line[tree.frame[node]] ? NONE : 0);
  const unplaced = sumsBy(weights, { size: 1, of: lacksLine, among });
  const rows: RowTotals = {
    self: new Float64Array(size),
    total: new Float64Array(size),
    tiers: new Map(),
    fn: new Map(),
    unplaced: { self: unplaced.self[0], total: unplaced.total[0] },
  };
  const of = (node: number) =>
    source.rowAt(frames.line[tree.frame[node]], frames.column[tree.frame[node]]);
  eachLabelled(weights, { size, of, among }, (node, row, outermost) => {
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
