/** Picks out the few facts of a slice that a person should read first. */

import { type Fn, isMarker, isOptimized } from "../data/code";
import type { Owner } from "../data/document";
import type { Recording } from "../data/recording";
import { charged, chargedCallees, isUsers, originsOf } from "./hotspots";
import { rowTotals } from "./lines";
import type { SiteCost, Slice } from "./slice";
import { byFunction, ranked, sum, sumsBy, type Weights } from "./weights";

const HEAVY_SERVICE_SHARE = 0.1;
const COSTLY_DEOPT_SHARE = 0.01;
const NOTABLE_PART = 0.25;
const UNOPTIMIZED_SHARE = 0.03;
// An engine rightly leaves alone what runs for less.
const UNOPTIMIZED_NS = 100e6;

interface Part {
  fn: Fn;
  weight: number;
}

export type Finding =
  | (Part & { kind: "hottest"; line: HotLine | null; callee: Part | null })
  | (Part & { kind: "unoptimized"; tier: string; line: HotLine | null })
  | { kind: "deopt"; weight: number; worst: SiteCost; sites: number }
  | { kind: "gc" | "compiler"; weight: number; marker: Fn | undefined; origin: Part | null };

export interface HotLine {
  line: number;
  column: number;
}

export function findings(slice: Slice): Finding[] {
  const others = [
    deopt(slice),
    service(slice, "gc"),
    service(slice, "compiler"),
    unoptimized(slice),
  ]
    .filter((each) => each !== null)
    .sort((a, b) => b.weight - a.weight);
  const first = hottest(slice);
  return first ? [first, ...others] : others;
}

function hottest(slice: Slice): Finding | null {
  const weights = slice.on("totals", []);
  const { functions } = slice.recording.code;
  const charges = charged(weights);
  const { self } = sumsBy(charges, byFunction(weights.tree));
  const isCode = (fn: Fn) => fn.kind !== "marker" || isMarker(fn, "(unresolved function)");
  const fn = functions[ranked(self).find((id) => isCode(functions[id])) ?? -1];
  if (!fn) return null;
  if (!isUsers(fn)) {
    const weight = slice.functions("totals", []).self[fn.id];
    return { kind: "hottest", fn, weight, line: hotLine(slice, weights, fn), callee: null };
  }
  const weight = self[fn.id];
  const callee = notablePart(slice, chargedCallees(weights, fn.id), weight);
  return { kind: "hottest", fn, weight, line: hotLine(slice, charges, fn), callee };
}

/** None where the time without a line outweighs the hottest line. */
function hotLine(slice: Slice, weights: Weights, fn: Fn): HotLine | null {
  const source = slice.recording.source(fn.file);
  const rows = rowTotals(weights, source, weights.tree.nodesOf(fn.id));
  const [row] = ranked(rows.self);
  if (row === undefined || rows.self[row] < rows.unplaced.self) return null;
  return { line: source.line[row], column: source.column[row] };
}

function notablePart(slice: Slice, parts: Float64Array, whole: number): Part | null {
  const [id] = ranked(parts);
  if (id === undefined || parts[id] < NOTABLE_PART * whole) return null;
  return { fn: slice.recording.code.functions[id], weight: parts[id] };
}

function deopt(slice: Slice): Finding | null {
  const sites = slice.sites.filter(({ site }) => site.notable);
  const [worst] = sites;
  const weight = sum(sites.map(({ cost }) => cost ?? 0));
  if (!worst?.site.loop && weight <= COSTLY_DEOPT_SHARE * slice.busy) return null;
  return { kind: "deopt", weight, worst, sites: sites.length };
}

function service(slice: Slice, kind: Owner & ("gc" | "compiler")): Finding | null {
  const weight = slice.owners[slice.recording.data.owners.indexOf(kind)];
  if (weight <= HEAVY_SERVICE_SHARE * slice.busy) return null;
  const name = kind === "gc" ? "(garbage collector)" : "(compiler)";
  const marker = slice.recording.code.functions.find((fn) => isMarker(fn, name));
  if (!marker) return { kind, weight, marker, origin: null };
  const origin = notablePart(slice, originsOf(slice.on("totals", []), marker.id), weight);
  return { kind, weight, marker, origin };
}

function unoptimized(slice: Slice): Finding | null {
  const { functions, tiers } = slice.recording.code;
  const totals = slice.functions("totals", []);
  const least = Math.max(UNOPTIMIZED_SHARE * slice.busy, UNOPTIMIZED_NS);
  const optimized = everOptimized(slice.recording);
  for (const id of ranked(totals.self)) {
    if (!slice.timed || totals.self[id] < least) break;
    const fn = functions[id];
    const [tier] = ranked(totals.tiers(id));
    // Python has no faster tier to reach, and a marker is not one function.
    if (tier && fn.kind !== "python" && fn.kind !== "marker" && !optimized.has(id)) {
      const line = hotLine(slice, totals.weights, fn);
      return { kind: "unoptimized", fn, weight: totals.self[id], tier: tiers[tier].name, line };
    }
  }
  return null;
}

function everOptimized({ data, code }: Recording): Set<number> {
  const found = new Set(data.sites.map((site) => site.fn));
  for (const { fn, tier } of [data.frames, data.compilations]) {
    for (let i = 0; i < fn.length; i++) {
      if (isOptimized(code, tier[i])) found.add(fn[i]);
    }
  }
  return found;
}
