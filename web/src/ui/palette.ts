/** What each colour means. The colours themselves are in styles/theme.css. */

import { type Code, type Fn, tiersByRank } from "../data/code";
import type { Owner } from "../data/document";

export interface Part {
  label: string;
  /** The name of a CSS variable. */
  colour: string;
  weight: number;
}

export const OWNER_NAMES: Record<Owner, string> = {
  own: "own code",
  dependency: "dependencies",
  runtime: "runtime",
  gc: "garbage collector",
  compiler: "compiler",
  native: "native",
  kernel: "kernel",
  profiler: "profiler",
};

const STATE_NAMES: Record<string, string> = {
  queued: "queued for a CPU",
  unseen: "short waits",
};

/** The owners that keep their colours among tiers. */
export const SERVICES: readonly Owner[] = ["compiler", "gc", "profiler"];

export const ownerPart = (owner: Owner, weight = 1): Part => ({
  label: OWNER_NAMES[owner],
  colour: owner,
  weight,
});

export const statePart = (state: string, weight = 1): Part => ({
  label: STATE_NAMES[state] ?? state,
  colour: state,
  weight,
});

export const NO_TIER: Part = { label: "native and builtins", colour: "native", weight: 1 };

export function tierPart({ tiers }: Code, tier: number, weight = 1): Part {
  return { label: tiers[tier].name, colour: `tier${tiers[tier].rank}`, weight };
}

/** The tiers that have weight, slowest first. */
export function tierParts(code: Code, weights: ArrayLike<number>): Part[] {
  return tiersByRank(code)
    .filter((tier) => weights[tier] > 0)
    .map((tier) => tierPart(code, tier, weights[tier]));
}

export function untieredPart(fn: Fn, weight: number): Part {
  return SERVICES.includes(fn.owner) ? ownerPart(fn.owner, weight) : { ...NO_TIER, weight };
}

export const cssColour = (name: string) => `var(--${name})`;
