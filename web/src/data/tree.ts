/** Stacks as a tree of frames. Node 0 is above them all, and a parent precedes its children. */

import type { Code } from "./code";
import type { PackedTree } from "./document";

export const ROOT = 0;
export const NONE = -1;

export class Tree {
  readonly size: number;
  readonly fn: Int32Array;
  /** Both are 0 where there is none, as the root is nobody's child. */
  readonly firstChild: Int32Array;
  readonly nextSibling: Int32Array;
  readonly height: number = 0;

  constructor(
    readonly code: Code,
    readonly parent: Int32Array,
    readonly frame: Int32Array,
  ) {
    this.size = parent.length;
    this.fn = new Int32Array(this.size).fill(NONE);
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    const depth = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      this.fn[node] = code.frames.fn[frame[node]];
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
      depth[node] = depth[parent[node]] + 1;
      this.height = Math.max(this.height, depth[node]);
    }
  }
}

/** Undoes the coding of views/html/tables.py, whose lists of callees start with the root's. */
export function readTree(
  code: Code,
  { back, calleeCounts, calleeSteps, choice }: PackedTree,
): Tree {
  const firsts = new Int32Array(calleeCounts.length + 1);
  for (let i = 0; i < calleeCounts.length; i++) firsts[i + 1] = firsts[i] + calleeCounts[i];
  const parent = new Int32Array(back.length + 1).fill(NONE);
  const frame = new Int32Array(back.length + 1).fill(NONE);
  for (let i = 0; i < back.length; i++) {
    parent[i + 1] = i - back[i];
    const list = frame[parent[i + 1]] + 1;
    frame[i + 1] = list + calleeSteps[firsts[list] + choice[i]];
  }
  return new Tree(code, parent, frame);
}

/** A tree, and the node in which each distinct stack ends. */
export interface Stacks {
  tree: Tree;
  leaf: Int32Array;
}

/** Gives the time of hidden functions to their callers, or to `standIn` where there is none. */
export function withoutFunctions(
  { tree, leaf }: Stacks,
  hidden: boolean[],
  standIn: number,
): Stacks {
  const parent = new Int32Array(tree.size + 1);
  const frame = new Int32Array(tree.size + 1);
  parent[ROOT] = frame[ROOT] = NONE;
  const moved = new Int32Array(tree.size);
  let size = 1;
  for (let node = 1; node < tree.size; node++) {
    moved[node] = moved[tree.parent[node]];
    if (hidden[tree.fn[node]]) continue;
    parent[size] = moved[node];
    frame[size] = tree.frame[node];
    moved[node] = size++;
  }
  frame[size] = standIn;
  return {
    tree: new Tree(tree.code, parent.subarray(0, size + 1), frame.subarray(0, size + 1)),
    leaf: leaf.map((node) => moved[node] || size),
  };
}
