/** Stacks as a tree of frames. Node 0 is above them all. */

import type { Code, Fn } from "./code";
import type { PackedTree } from "./document";

export const ROOT = 0;
export const NONE = -1;

/**
 * Nodes are in depth-first order, so the descendants of a node are those after it and before its
 * `end`. Its first child is the next node, and each child's `end` is the next child.
 */
export class Tree {
  readonly size: number;
  readonly fn: Int32Array;
  readonly end: Int32Array;
  readonly height: number;

  constructor(
    readonly code: Code,
    readonly parent: Int32Array,
    readonly frame: Int32Array,
    /** That of the node's frame, or one passed on by a hidden frame. */
    readonly doubt: Int32Array = frame.map((each) => code.frames.doubt[each] ?? 0),
  ) {
    const size = parent.length;
    const fn = new Int32Array(size).fill(NONE);
    const end = subtreeSizes(parent);
    const depth = new Int32Array(size);
    let height = 0;
    for (let node = ROOT + 1; node < size; node++) {
      fn[node] = code.frames.fn[frame[node]];
      end[node] += node;
      depth[node] = depth[parent[node]] + 1;
      height = Math.max(height, depth[node]);
    }
    [this.size, this.fn, this.end, this.height] = [size, fn, end, height];
  }

  children(node: number): number[] {
    const found = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child]) found.push(child);
    return found;
  }

  nodesOf(fn: number): number[] {
    const found = [];
    for (let at = this.fn.indexOf(fn); at > ROOT; at = this.fn.indexOf(fn, at + 1)) found.push(at);
    return found;
  }

  nodesWhere(test: (fn: Fn) => boolean): number[] {
    const passed = this.code.functions.map(test);
    const found = [];
    for (let node = ROOT + 1; node < this.size; node++) if (passed[this.fn[node]]) found.push(node);
    return found;
  }
}

function subtreeSizes(parent: Int32Array): Int32Array {
  const sizes = new Int32Array(parent.length).fill(1);
  for (let node = parent.length - 1; node > ROOT; node--) sizes[parent[node]] += sizes[node];
  return sizes;
}

/**
 * Undoes the coding of views/html/numbering.py, whose lists of callees start with the root's.
 * `moved` has the place in the tree of each node that was written.
 */
export function readTree(code: Code, packed: PackedTree): { tree: Tree; moved: Int32Array } {
  const { back, calleeCounts, calleeSteps, choice } = packed;
  const size = back.length + 1;
  const firsts = new Int32Array(calleeCounts.length + 1);
  for (let i = 0; i < calleeCounts.length; i++) firsts[i + 1] = firsts[i] + calleeCounts[i];
  const written = new Int32Array(size);
  for (let i = 0; i < back.length; i++) written[i + 1] = i - back[i];

  const sizes = subtreeSizes(written);
  const moved = new Int32Array(size);
  const taken = new Int32Array(size);
  const parent = new Int32Array(size).fill(NONE);
  const frame = new Int32Array(size).fill(NONE);
  for (let node = ROOT + 1; node < size; node++) {
    const above = moved[written[node]];
    const place = above + 1 + taken[above];
    taken[above] += sizes[node];
    moved[node] = place;
    parent[place] = above;
    const list = frame[above] + 1;
    frame[place] = list + calleeSteps[firsts[list] + choice[node - 1]];
  }
  return { tree: new Tree(code, parent, frame), moved };
}

/** A tree, and for each distinct stack the node in which it ends and the one that is charged. */
export interface Stacks {
  tree: Tree;
  leaf: Int32Array;
  holder: Int32Array;
}
