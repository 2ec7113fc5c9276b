/** Picks out the few facts of a slice that a person should read first. */

import { type Fn, isMarker, isOptimized } from "../data/code";
import type { Owner } from "../data/document";
import type { Recording } from "../data/recording";
import { originsOf } from "./functions";
import { rowTotals } from "./lines";
import type { SiteCost, Slice } from "./slice";
import { ranked, sum } from "./weights";

const HEAVY_SERVICE_SHARE = 0.1;
const COSTLY_DEOPT_SHARE = 0.01;
const UNOPTIMIZED_SHARE = 0.03;
// An engine rightly leaves alone what runs for less.
const UNOPTIMIZED_NS = 100e6;

interface Part {
  fn: Fn;
  weight: number;
}

export type Finding =
  | (Part & { kind: "hottest"; line: HotLine | null; origin: Part | null })
  | (Part & { kind: "unoptimized"; tier: string; line: HotLine | null })
  | { kind: "deopt"; weight: number; worst: SiteCost }
  | { kind: "gc" | "compiler"; weight: number; marker: Fn | undefined; origin: Part | null };

export interface HotLine {
  line: number;
  column: number;
  weight: number;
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
  const { self } = slice.functions("totals", []);
  const { functions } = slice.recording.code;
  const fn = functions[ranked(self).find((id) => functions[id].kind !== "marker") ?? -1];
  if (!fn) return null;
  const origin = fn.owner === "own" ? null : ownOrigin(slice, fn);
  return { kind: "hottest", fn, weight: self[fn.id], line: hotLine(slice, fn), origin };
}

function hotLine(slice: Slice, fn: Fn): HotLine | null {
  const source = slice.recording.source(fn.file);
  const rows = rowTotals(slice.on("totals", []), source, (each) => each === fn);
  const [row] = ranked(rows.self);
  if (row === undefined) return null;
  return { line: source.line[row], column: source.column[row], weight: rows.self[row] };
}

/** The function of the user's own from which most calls of `fn` come. */
function ownOrigin(slice: Slice, fn: Fn): Part | null {
  const origins = originsOf(slice.on("totals", []), fn.id, (caller) => caller.owner === "own");
  const [id] = ranked(origins);
  return id === undefined ? null : { fn: slice.recording.code.functions[id], weight: origins[id] };
}

function deopt(slice: Slice): Finding | null {
  const worst = slice.sites.find(
    ({ site, cost }) =>
      site.notable && (site.loop || (cost ?? 0) > COSTLY_DEOPT_SHARE * slice.weight),
  );
  return worst ? { kind: "deopt", weight: worst.cost ?? 0, worst } : null;
}

function service(slice: Slice, kind: Owner & ("gc" | "compiler")): Finding | null {
  const split = slice.split("owner");
  const weight = split[slice.recording.data.owners.indexOf(kind)];
  if (weight <= HEAVY_SERVICE_SHARE * sum(split)) return null;
  const name = kind === "gc" ? "(garbage collector)" : "(compiler)";
  const marker = slice.recording.code.functions.find((fn) => isMarker(fn, name));
  return { kind, weight, marker, origin: marker ? ownOrigin(slice, marker) : null };
}

function unoptimized(slice: Slice): Finding | null {
  const { functions, tiers } = slice.recording.code;
  const totals = slice.functions("totals", []);
  const least = Math.max(UNOPTIMIZED_SHARE * slice.weight, UNOPTIMIZED_NS);
  const optimized = everOptimized(slice.recording);
  for (const id of ranked(totals.self)) {
    if (!slice.timed || totals.self[id] < least) break;
    const fn = functions[id];
    const [tier] = ranked(totals.tiers(id));
    // Python has no faster tier to reach.
    if (tier && fn.kind !== "python" && !optimized.has(id)) {
      const line = hotLine(slice, fn);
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
