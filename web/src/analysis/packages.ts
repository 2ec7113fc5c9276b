/** Adds a slice up by the packages and loads that analysis/packages.py and loads.py gave it. */

import type { Recording } from "../data/recording";
import { NONE, ROOT } from "../data/tree";
import type { Slice } from "./slice";
import { type Sums, sumsBy } from "./weights";

export const PACKAGE_PARTS = ["self", "total", "load"] as const;
export type PackagePart = (typeof PACKAGE_PARTS)[number];
export type PackageCost = Record<PackagePart, number> & { id: number; name: string };

/** Whether a sample has a frame of a package. */
function isOnStack(recording: Recording, sample: number, wanted: number): boolean {
  const { samples, functions } = recording.data;
  const { tree, leaf } = recording.stacks("full", []);
  let node = leaf[samples.stack[sample]];
  while (node !== ROOT && functions.package[tree.fn[node]] !== wanted) node = tree.parent[node];
  return node !== ROOT;
}

/** By self weight, and then by total. */
export function packageCosts(slice: Slice): PackageCost[] {
  const { recording } = slice;
  const { packages, samples, functions } = recording.data;
  if (packages.length < 2) return [];
  const weights = slice.stacks.on("full", []);
  const of = (node: number) => functions.package[weights.tree.fn[node]];
  const { total } = sumsBy(weights, { size: packages.length, of });
  const rows = packages.map((name, id) => ({ id, name, self: 0, total: total[id], load: 0 }));
  slice.eachSample((i, weight) => {
    const charged = rows[samples.package[i]];
    charged.self += weight;
    // A package is read and compiled before it is on the stack, or on another thread.
    if (charged.id && !isOnStack(recording, i, charged.id)) charged.total += weight;
    rows[samples.loading[i]].load += weight;
  });
  return rows
    .filter((row) => row.id && row.total)
    .sort((a, b) => b.self - a.self || b.total - a.total || (a.name < b.name ? -1 : 1));
}

export function isInPackage(recording: Recording, sample: number, id: number, part: PackagePart) {
  const { samples } = recording.data;
  if (part === "load") return samples.loading[sample] === id;
  return samples.package[sample] === id || (part === "total" && isOnStack(recording, sample, id));
}

/** By row of the recording's `loads`. */
export function loadCosts(slice: Slice): Sums {
  const { loads, samples } = slice.recording.data;
  const self = new Float64Array(loads.parent.length);
  slice.eachSample((i, weight) => {
    if (samples.load[i] !== NONE) self[samples.load[i]] += weight;
  });
  const total = self.slice();
  for (let row = total.length - 1; row >= 0; row--)
    if (loads.parent[row] !== NONE) total[loads.parent[row]] += total[row];
  return { self, total };
}

/** Whether a sample is in a row's total. */
export function isInLoad({ data }: Recording, sample: number, row: number): boolean {
  let at = data.samples.load[sample];
  while (at > row) at = data.loads.parent[at];
  return at === row;
}
