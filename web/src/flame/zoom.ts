/**
 * What a flame graph is zoomed into. In the route it is a path of functions, and then, where narrow
 * callees have been opened, the complement of the first one's number.
 */

import type { Branch } from "../analysis/branches";

export interface Zoom {
  branch: Branch;
  /** Of its callees, the first that is shown, where they are opened. */
  from: number | null;
}

/** Null if the graph has no such frame, as when a filter has left it out. */
export function readZoom(root: Branch, steps: readonly number[]): Zoom | null {
  const last = steps.at(-1) ?? 0;
  const branch = root.descend(last < 0 ? steps.slice(0, -1) : steps);
  if (!branch || last >= 0) return branch && { branch, from: null };
  const from = branch.children.findIndex((child) => child.fn === ~last);
  return from < 0 ? null : { branch, from };
}

/** Opens a branch and its lighter siblings. */
export const openingFrom = (first: Branch) => [...first.path.slice(0, -1), ~first.fn];
