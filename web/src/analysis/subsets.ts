/**
 * The samples behind one figure, to which a link narrows the views. Unlike a filter, this leaves
 * the whole as it is, so the views show the very share that the link did.
 */

import { runningSum } from "../data/payload";
import type { Slice } from "./slice";

/** Its kind, which for a finding is the code, and the number of its function or package. */
export type SubsetName = readonly [kind: string, id: number];

export interface Subset {
  title: string;
  has(sample: number): boolean;
}

export function subset(slice: Slice, [kind, id]: SubsetName): Subset | null {
  const rule = slice.series.rules.find(({ code }) => code === kind);
  const subject = rule?.subjects.indexOf(id) ?? -1;
  if (!rule || subject < 0) return null;
  const stacks = new Set(
    runningSum(slice.series.stackSteps).filter((_, row) => rule.ofStack[row] === subject),
  );
  const { stack } = slice.recording.data.samples;
  return { title: "what the finding counts", has: (sample) => stacks.has(stack[sample]) };
}
