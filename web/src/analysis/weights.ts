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

export function weigh(tree: Tree, amounts: Column, nodes: Int32Array): Weights {
  const self = new Float64Array(tree.size);
  for (let i = 0; i < amounts.length; i++) self[nodes[i]] += amounts[i];
  const total = self.slice();
  for (let node = tree.size - 1; node > ROOT; node--) total[tree.parent[node]] += total[node];
  return { tree, self, total };
}

/** A number below `size` for each node, or `NONE`. */
export interface Labels {
  size: number;
  of(node: number): number;
  /** The only nodes that can have a label, in order. */
  among?: ArrayLike<number>;
}

/**
 * Visits each node that has weight and a label, and tells whether it is the outermost of its stack
 * with that label. Adding up those counts a recursive call only once.
 */
export function eachLabelled(
  { tree, total }: Weights,
  { size, of, among }: Labels,
  visit: (node: number, label: number, outermost: boolean) => void,
): void {
  const openUntil = new Int32Array(size);
  const count = among?.length ?? tree.size - 1;
  for (let i = 0; i < count; i++) {
    const node = among ? among[i] : i + 1;
    const label = total[node] > 0 ? of(node) : NONE;
    if (label === NONE) continue;
    const outermost = node >= openUntil[label];
    if (outermost) openUntil[label] = tree.end[node];
    visit(node, label, outermost);
  }
}

export function sumsBy(weights: Weights, labels: Labels): Sums {
  const sums = { self: new Float64Array(labels.size), total: new Float64Array(labels.size) };
  eachLabelled(weights, labels, (node, label, outermost) => {
    sums.self[label] += weights.self[node];
    if (outermost) sums.total[label] += weights.total[node];
  });
  return sums;
}

export function byFunction(tree: Tree): Labels {
  return { size: tree.code.functions.length, of: (node) => tree.fn[node] };
}

/** The indexes of the amounts above 0, heaviest first. */
export function ranked(amounts: ArrayLike<number>): number[] {
  const indexes = [];
  for (let i = 0; i < amounts.length; i++) if (amounts[i] > 0) indexes.push(i);
  return indexes.sort((a, b) => amounts[b] - amounts[a]);
}

export function sum(amounts: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < amounts.length; i++) total += amounts[i];
  return total;
}
