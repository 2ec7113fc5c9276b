/**
 * The call tree of functions that a flame graph shows. A branch merges the nodes of the frame tree
 * that share a path of functions. It finds its children only when asked, since the whole of an
 * inverted tree is quadratic in the depth of stacks.
 */

import { NONE, ROOT } from "../data/tree";
import { eachLabelled, type Weights } from "./weights";

export interface Shape {
  /** The first decides the widths. All are on one tree. */
  measures: Weights[];
  inverted: boolean;
  /** The function at which the tree starts, with its callees or, inverted, its callers. */
  focus: number | null;
}

export interface Facts {
  /** One for each measure. */
  totals: number[];
  /** Parts of the first total. */
  self: number;
  inlined: number;
  awaits: number;
  tiers: Float64Array;
  doubts: Float64Array;
  unsure: number;
}

export class Branch {
  weight = 0;
  readonly depth: number;
  /** Pairs of a node of this function, and the node whose weight it stands for. */
  private members: number[] | Int32Array = [];
  private known?: Facts;
  private below?: Branch[];

  constructor(
    readonly shape: Shape,
    readonly parent: Branch | null = null,
    readonly fn = NONE,
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
    if (!parent) this.addStarts();
  }

  get facts(): Facts {
    this.known ??= this.addUp();
    return this.known;
  }

  /** Heaviest first. */
  get children(): Branch[] {
    if (!this.below) {
      this.below = this.expand();
      this.members = Int32Array.from(this.members);
    }
    return this.below;
  }

  /** The functions that lead here from the root. */
  get path(): number[] {
    const path = [];
    for (let at: Branch = this; at.parent; at = at.parent) path.push(at.fn);
    return path.reverse();
  }

  /** The branch at a path, if there is one. */
  descend(path: readonly number[]): Branch | null {
    let at: Branch | undefined = this;
    for (const fn of path) at = at?.children.find((child) => child.fn === fn);
    return at ?? null;
  }

  /** Adds up over its nodes, each with the weight that it stands for. */
  sum(of: (node: number, weight: number) => number): number {
    const { members } = this;
    const amounts = this.amounts(this.shape.measures[0]);
    let total = 0;
    for (let i = 0; i < members.length; i += 2) total += of(members[i], amounts[members[i + 1]]);
    return total;
  }

  private amounts(measure: Weights): Float64Array {
    return this.shape.inverted && this.shape.focus === null ? measure.self : measure.total;
  }

  /** The root's members are the nodes of the first row. */
  private addStarts(): void {
    const { measures, inverted, focus } = this.shape;
    const { tree } = measures[0];
    const amounts = this.amounts(measures[0]);
    const add = (node: number) => amounts[node] > 0 && this.add(node, node, amounts[node]);
    if (focus !== null) {
      const labels = { size: 1, of: () => 0, among: tree.nodesOf(focus) };
      eachLabelled(measures[0], labels, (node, _, outermost) => outermost && add(node));
    } else if (inverted) {
      for (let node = ROOT + 1; node < tree.size; node++) add(node);
    } else {
      for (const node of tree.children(ROOT)) add(node);
    }
  }

  private add(node: number, origin: number, weight: number): void {
    (this.members as number[]).push(node, origin);
    this.weight += weight;
  }

  private expand(): Branch[] {
    const { members, shape } = this;
    const { tree } = shape.measures[0];
    const amounts = this.amounts(shape.measures[0]);
    const found = new Map<number, Branch>();
    const place = (node: number, origin: number) => {
      let child = found.get(tree.fn[node]);
      if (!child) {
        child = new Branch(shape, this, tree.fn[node]);
        found.set(child.fn, child);
      }
      child.add(node, origin, amounts[origin]);
    };
    for (let i = 0; i < members.length; i += 2) {
      const node = members[i];
      if (!this.parent) place(node, node);
      else if (!shape.inverted) {
        for (const child of tree.children(node)) {
          if (amounts[child] > 0) place(child, child);
        }
      } else if (tree.parent[node] !== ROOT) place(tree.parent[node], members[i + 1]);
    }
    return [...found.values()].sort((a, b) => b.weight - a.weight || a.fn - b.fn);
  }

  private addUp(): Facts {
    const { members, shape } = this;
    const [first] = shape.measures;
    const { frames, tiers, doubts } = first.tree.code;
    const facts: Facts = {
      totals: shape.measures.map((measure) => {
        const amounts = this.amounts(measure);
        let total = 0;
        for (let i = 1; i < members.length; i += 2) total += amounts[members[i]];
        return total;
      }),
      self: 0,
      inlined: 0,
      awaits: 0,
      tiers: new Float64Array(tiers.length),
      doubts: new Float64Array(doubts.length),
      unsure: 0,
    };
    const amounts = this.amounts(first);
    for (let i = 0; this.parent && i < members.length; i += 2) {
      const frame = first.tree.frame[members[i]];
      const weight = amounts[members[i + 1]];
      if (members[i] === members[i + 1]) facts.self += first.self[members[i]];
      if (frames.inlined[frame]) facts.inlined += weight;
      if (frames.awaits[frame]) facts.awaits += weight;
      const doubt = first.tree.doubt[members[i]];
      if (doubt) facts.unsure += weight;
      facts.tiers[frames.tier[frame]] += weight;
      facts.doubts[doubt] += weight;
    }
    return facts;
  }
}
