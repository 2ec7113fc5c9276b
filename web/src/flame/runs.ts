/** Finds the frames that only lead the way to a graph's subject, so that they can share one row. */

import type { Branch } from "../analysis/branches";
import { Trails } from "../analysis/trails";
import type { Fn } from "../data/code";

const FEWEST_ROWS = 4;
// The share of a frame that must lead to the subject. What the subject calls is of interest too,
// unless it mostly calls back.
const LEAST_LEAD = { above: 0.1, below: 0.5 };
const MOST_SELF = 0.1;
// Of the first frame. Less is too narrow to draw, and not worth following.
const LEAST_PART = 0.001;

/** Connected frames, of which the first is the outermost. Their other callees are the `exits`. */
export interface Run {
  frames: Branch[];
  /** Heaviest first. */
  exits: Branch[];
}

/** Gives the run that starts at a branch, if there is one. */
export type RunFinder = (head: Branch) => Run | null;

/** The code that a graph is read for. */
export interface Subject {
  name: string;
  /** By function. */
  has: boolean[];
}

export const ownCode = (functions: Fn[]): Subject => ({
  name: "own code",
  has: functions.map((fn) => fn.owner === "own"),
});

/** The functions that `stay` are never in a run. */
export function runFinder(
  root: Branch,
  functions: Fn[],
  { has }: Subject,
  stay: boolean[] | null,
): RunFinder {
  const trails = new Trails(root, has);
  const leads = (branch: Branch, least: number) =>
    !has[branch.fn] &&
    !stay?.[branch.fn] &&
    branch.fn !== root.shape.focus &&
    functions[branch.fn].kind !== "marker" &&
    trails.through(branch) >= least * branch.weight &&
    branch.facts.self <= MOST_SELF * branch.weight;
  return (head) => {
    if (!leads(head, LEAST_LEAD.above)) return null;
    const isBelow = head.path.some((fn) => has[fn]);
    const least = isBelow ? LEAST_LEAD.below : LEAST_LEAD.above;
    if (!leads(head, least)) return null;
    const run: Run = { frames: [head], exits: [] };
    const belongs = (each: Branch) => each.weight >= LEAST_PART * head.weight && leads(each, least);
    for (const frame of run.frames)
      for (const child of frame.children) run[belongs(child) ? "frames" : "exits"].push(child);
    run.exits.sort((a, b) => b.weight - a.weight);
    return rowsOf(run.frames) >= FEWEST_ROWS ? run : null;
  };
}

/** The rows that a run's frames, which are in order of depth, would take. */
export const rowsOf = (frames: Branch[]) => frames[frames.length - 1].depth - frames[0].depth + 1;

/** The frames of a run along its heaviest callees. */
export function mainPath(frames: Branch[]): Branch[] {
  const members = new Set(frames);
  const path = [];
  for (let at: Branch | undefined = frames[0]; at; at = at.children.find((c) => members.has(c)))
    path.push(at);
  return path;
}
