/** Places the branches that are wide enough to see, row by row. */

import type { Branch } from "../analysis/branches";
import { sum } from "../analysis/weights";
import type { RunFinder } from "./runs";
import { openingFrom, type Zoom } from "./zoom";

export const ROW_HEIGHT = 20;
const NARROWEST = 2;
// Opened callees get room for a few letters, and those that are still left a share of the width.
const NARROWEST_OPENED = 48;
const LEFT_OVER_SHARE = 0.1;

export interface Box {
  /** One frame; a run of them in one row; or the callees that are each too narrow to draw. */
  kind: "frame" | "run" | "rest";
  /** No branch is in two boxes. The first is the outermost of a run, and the heaviest of a rest. */
  branches: Branch[];
  /** What is drawn under it, heaviest first. Without this, a frame's callees. */
  exits?: Branch[];
  above?: Box;
  row: number;
  x: number;
  width: number;
}

export interface Plan {
  zoom: Zoom;
  width: number;
  /** The most rows to lay out. */
  limit: number;
  runAt: RunFinder | null;
  /** A rest with such a branch is drawn however narrow it is. */
  isSought(branch: Branch): boolean;
}

export const weightOf = (branches: Branch[]) => sum(branches.map((each) => each.weight));

/** The zoomed branch and those above it take the whole width. */
export function layOut(plan: Plan): Box[][] {
  const { zoom, width, limit } = plan;
  const path = [];
  for (let at: Branch | null = zoom.branch; at; at = at.parent) path.push(at);
  const rows: Box[][] = [];
  for (const [row, branch] of path.reverse().entries())
    rows.push([{ kind: "frame", branches: [branch], above: rows[row - 1]?.[0], row, x: 0, width }]);

  const [zoomed] = rows[rows.length - 1];
  const { children, weight } = zoom.branch;
  const first =
    zoom.from === null
      ? { callees: children, shown: children.length, scale: width / weight }
      : opened(children.slice(zoom.from), width);
  // Zooming into a run is how to see its frames.
  const isOpen = new Set(zoom.branch.parent && plan.runAt?.(zoom.branch)?.frames);
  const runAt: RunFinder = (head) => (isOpen.has(head) ? null : (plan.runAt?.(head) ?? null));

  const placeUnder = (above: Box): Box[] => {
    if (above.kind === "rest") return [];
    const callees = above === zoomed ? first.callees : (above.exits ?? above.branches[0].children);
    const most = above === zoomed ? first.shown : callees.length;
    const boxes: Box[] = [];
    let { x } = above;
    const add = (box: Pick<Box, "kind" | "branches" | "exits">, boxWidth: number) => {
      boxes.push({ ...box, above, row: above.row + 1, x, width: boxWidth });
      x += boxWidth;
    };
    for (const branch of callees) {
      if (boxes.length === most || branch.weight * first.scale < NARROWEST) break;
      const run = runAt(branch);
      add(
        run
          ? { kind: "run", branches: run.frames, exits: run.exits }
          : { kind: "frame", branches: [branch] },
        branch.weight * first.scale,
      );
    }
    const branches = callees.slice(boxes.length);
    const room = most < callees.length ? width - x : weightOf(branches) * first.scale;
    if (room >= NARROWEST) add({ kind: "rest", branches }, room);
    else if (branches.some(plan.isSought)) {
      x = Math.min(x, above.x + above.width - NARROWEST);
      add({ kind: "rest", branches }, NARROWEST);
    }
    return boxes;
  };
  while (rows.length < limit) {
    const row = rows[rows.length - 1].flatMap(placeUnder);
    if (!row.length) break;
    rows.push(row);
  }
  return rows;
}

/** As many callees as can be read side by side, however many there are. */
function opened(callees: Branch[], width: number) {
  const room = width * (1 - LEFT_OVER_SHARE);
  let [shown, weight] = [0, 0];
  for (const { weight: next } of callees) {
    if (shown && (room * next) / (weight + next) < NARROWEST_OPENED) break;
    [shown, weight] = [shown + 1, weight + next];
  }
  return { callees, shown, scale: (shown < callees.length ? room : width) / weight };
}

/** The zoom that shows more of a box. */
export function wayInto({ kind, branches: [first], above }: Box): number[] {
  if (kind !== "rest") return first.path;
  return above?.kind === "run" ? above.branches[0].path : openingFrom(first);
}

export function boxAt(rows: Box[][], x: number, y: number): Box | undefined {
  const row = rows[Math.floor(y / ROW_HEIGHT)] ?? [];
  return row.filter((box) => box.x <= x && x < box.x + box.width).at(-1);
}
