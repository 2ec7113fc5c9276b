/** Amounts on the nodes of a tree, and their sums by any label. */

import type { Column } from "../data/payload";
import { NONE, ROOT, type Tree } from "../data/tree";

export interface Sums {
  self: Float64Array;
  total: Float64Array;
}

export interface Weights extends Sums {
  tree: Tree;
}

export function weigh(tree: Tree, amounts: Column, nodes?: Int32Array): Weights {
  const self = new Float64Array(tree.size);
  for (let i = 0; i < amounts.length; i++) self[nodes ? nodes[i] : i] += amounts[i];
  const total = self.slice();
  for (let node = tree.size - 1; node > ROOT; node--) total[tree.parent[node]] += total[node];
  return { tree, self, total };
}

/**
 * Visits each node that has weight and a label other than `NONE`, and tells whether it is the
 * outermost of its stack with that label. Adding up those counts a recursive call only once.
 */
export function eachLabelled(
  { tree, total }: Weights,
  size: number,
  labelOf: (node: number) => number,
  visit: (node: number, label: number, outermost: boolean) => void,
): void {
  const open = new Int32Array(size);
  // A negative entry closes the label that is its complement.
  const pending = [ROOT];
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    if (node < 0) {
      open[~node]--;
      continue;
    }
    const label = node === ROOT ? NONE : labelOf(node);
    if (label !== NONE) {
      visit(node, label, open[label]++ === 0);
      pending.push(~label);
    }
    for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child]) {
      if (total[child] > 0) pending.push(child);
    }
  }
}

export function sumsBy(weights: Weights, size: number, labelOf: (node: number) => number): Sums {
  const sums = { self: new Float64Array(size), total: new Float64Array(size) };
  eachLabelled(weights, size, labelOf, (node, label, outermost) => {
    sums.self[label] += weights.self[node];
    if (outermost) sums.total[label] += weights.total[node];
  });
  return sums;
}

/** The indexes of the amounts above 0, heaviest first. */
export function ranked(amounts: ArrayLike<number>): number[] {
  const indexes = [];
  for (let i = 0; i < amounts.length; i++) if (amounts[i] > 0) indexes.push(i);
  return indexes.sort((a, b) => amounts[b] - amounts[a]);
}

export function sum(amounts: Iterable<number>): number {
  let total = 0;
  for (const amount of amounts) total += amount;
  return total;
}
