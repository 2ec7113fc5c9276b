/**
 * The samples behind one figure, to which a link narrows the views. Unlike a filter, this leaves
 * the whole as it is, so the views show the very share that the link did.
 */

import { runningSum } from "../data/payload";
import { loadName } from "../ui/format";
import { countingFor } from "./findings";
import { isInLoad, isInPackage, PACKAGE_PARTS } from "./packages";
import type { Slice } from "./slice";

/** A finding's code and its subject; one of `PACKAGE_PARTS` and a package; or "loads" and a row. */
export type SubsetName = readonly [kind: string, id: number];

export interface Subset {
  title: string;
  /** The package that it is about, or 0. */
  package: number;
  has(sample: number): boolean;
}

const PART_TITLES = { self: "in", total: "in and under", load: "loading" };

export function subset(slice: Slice, [kind, id]: SubsetName): Subset | null {
  const { recording } = slice;
  const { data } = recording;
  const part = PACKAGE_PARTS.find((each) => each === kind);
  if (part && data.packages[id]) {
    const title = `${PART_TITLES[part]} ${data.packages[id]}`;
    return { title, package: id, has: (sample) => isInPackage(recording, sample, id, part) };
  }
  if (kind === "loads" && id < data.loads.parent.length) {
    const title = `${loadName(data, id)} and its imports`;
    return {
      title,
      package: data.loads.package[id],
      has: (sample) => isInLoad(recording, sample, id),
    };
  }
  return ofFinding(slice, kind, id);
}

function ofFinding(slice: Slice, kind: string, subject: number): Subset | null {
  const rule = slice.series.rules.find(({ code }) => code === kind);
  if (!rule || subject >= rule.subjects.length) return null;
  const counted = countingFor(rule, subject);
  const stacks = new Set(
    runningSum(slice.series.stackSteps).filter((_, row) => counted[row] === subject),
  );
  const { stack } = slice.recording.data.samples;
  return {
    title: "what the finding counts",
    package: 0,
    has: (sample) => stacks.has(stack[sample]),
  };
}
