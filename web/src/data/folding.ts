/** Hides the frames that the page's switches turn off. */

import { NONE, ROOT, type Stacks, Tree } from "./tree";

/**
 * Gives the time of hidden functions to their callers, or to `standIn` where there is none.
 * As in analysis/doubts.py, a gap stays, and a hidden frame's doubt passes to its callee, or to
 * its caller where the stack ends.
 */
export function withoutFunctions(
  { tree, leaf, holder }: Stacks,
  hidden: boolean[],
  standIn: number,
): Stacks {
  const { frames, passedDoubts } = tree.code;
  // For each node, the last one shown of its stack, and the doubt of those hidden since.
  const shown = new Int32Array(tree.size);
  const pending = new Int32Array(tree.size);
  for (let node = ROOT + 1; node < tree.size; node++) {
    const above = tree.parent[node];
    const stays = !hidden[tree.fn[node]] || frames.gap[tree.frame[node]];
    shown[node] = stays ? node : shown[above];
    if (!stays) pending[node] = passedDoubts[tree.doubt[node]] || pending[above];
  }

  // Stacks that end in hidden doubt end in a copy of their last node: one for each doubt.
  const copies = new Map<number, Map<number, number>>();
  for (const node of leaf) {
    if (!pending[node] && shown[node] !== ROOT) continue;
    copies.set(shown[node], (copies.get(shown[node]) ?? new Map()).set(pending[node], NONE));
  }

  const [parents, nodeFrames, doubts] = [[NONE], [NONE], [0]];
  const add = (parent: number, frame: number, doubt: number) => {
    nodeFrames.push(frame);
    doubts.push(doubt);
    return parents.push(parent) - 1;
  };
  const addCopies = (node: number, parent: number, frame: number, own: number) =>
    copies.get(node)?.forEach((_, doubt, places) => {
      places.set(doubt, add(parent, frame, own || doubt));
    });
  const moved = new Int32Array(tree.size);
  for (let node = ROOT + 1; node < tree.size; node++) {
    if (shown[node] !== node) continue;
    const parent = moved[shown[tree.parent[node]]];
    const doubt = tree.doubt[node] || pending[tree.parent[node]];
    addCopies(node, parent, tree.frame[node], doubt);
    moved[node] = add(parent, tree.frame[node], doubt);
  }
  addCopies(ROOT, ROOT, standIn, 0);
  const newLeaf = leaf.map(
    (node) => copies.get(shown[node])?.get(pending[node]) ?? moved[shown[node]],
  );
  return {
    tree: new Tree(
      tree.code,
      new Int32Array(parents),
      new Int32Array(nodeFrames),
      new Int32Array(doubts),
    ),
    leaf: newLeaf,
    holder: holder.map((node, stack) =>
      shown[node] === shown[leaf[stack]] || shown[node] === ROOT
        ? newLeaf[stack]
        : moved[shown[node]],
    ),
  };
}
