/** The ways through a flame graph that lead to some functions, such as those of a search. */

import { ROOT } from "../data/tree";
import type { Branch } from "./branches";

export class Trails {
  /** By node. Top down it is a weight; inverted, 1 where the node or a caller is wanted. */
  private readonly reach: Float64Array;
  private readonly known = new Map<Branch, number>();

  constructor(
    private readonly root: Branch,
    /** By function. */
    readonly wanted: boolean[],
  ) {
    const { tree, total } = root.shape.measures[0];
    const reach = new Float64Array(tree.size);
    if (root.shape.inverted) {
      for (let node = ROOT + 1; node < tree.size; node++)
        reach[node] = +wanted[tree.fn[node]] || reach[tree.parent[node]];
    } else {
      for (let node = tree.size - 1; node > ROOT; node--) {
        if (wanted[tree.fn[node]]) reach[node] = total[node];
        reach[tree.parent[node]] += reach[node];
      }
    }
    this.reach = reach;
  }

  /** The part of a branch's weight that has a wanted function in it or below it. */
  through(branch: Branch): number {
    let found = this.known.get(branch);
    if (found === undefined) {
      const { reach } = this;
      const { inverted } = branch.shape;
      found = branch.sum((node, weight) => (inverted ? reach[node] * weight : reach[node]));
      this.known.set(branch, found);
    }
    return found;
  }

  /** The outermost wanted branches, along the heaviest trail first, round and round. */
  *ends(): Generator<Branch, undefined> {
    while (this.through(this.root)) {
      const pending = [this.root];
      for (let at = pending.pop(); at; at = pending.pop()) {
        if (this.wanted[at.fn]) yield at;
        else {
          const leading = at.children.filter((child) => this.through(child));
          leading.sort((a, b) => this.through(b) - this.through(a));
          for (const child of leading.reverse()) pending.push(child);
        }
      }
    }
  }
}
