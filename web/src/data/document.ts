/**
 * The shape of the data, as views/html/recording.py and comparison.py write it.
 * Moments are in microseconds, and weights in their event's unit.
 * File, tier, doubt, line and column 0 stand for none.
 */

import type { Column } from "./payload";

type Table<Name extends string> = Record<Name, Column>;

export type Owner =
  "own" | "dependency" | "runtime" | "gc" | "compiler" | "native" | "kernel" | "profiler";

export type Unit = "nanoseconds" | "bytes" | "count";

export interface Tables {
  frames: Table<"fn" | "line" | "column" | "tier" | "inlined" | "doubt" | "gap">;
  functions: Table<"kind" | "owner" | "file" | "line" | "column"> & { name: string[] };
  kinds: string[];
  owners: Owner[];
  files: string[];
  tiers: { name: string; rank: number; slow: boolean }[];
  doubts: string[];
  /** For the doubt of a frame, the one that its neighbour gets when that frame is hidden. */
  passedDoubts: number[];
}

export type PackedTree = Table<"back" | "calleeCounts" | "calleeSteps" | "choice">;

export interface Place {
  fn: number;
  line: number;
  column: number;
}

export interface Site {
  fn: number;
  kind: string;
  reason: string;
  explanation: string;
  /** Innermost first. */
  stack: Place[];
  tiers: string[];
  notable: boolean;
  routine: boolean;
  loop: boolean;
  count: number;
  cost: number | null;
  /** The moment of its first deopt. */
  since: number;
  /** If it is the costliest notable site, and those cost this share of the time together. */
  finding: { code: string; leastShare: number };
}

export interface SampledEvent {
  id: number;
  name: string;
  unit: Unit;
  /** What a share is of, as in "3% of the time". */
  whole: string;
  isCpuTime: boolean;
}

/** The number of a function, a line with its column, or a text. */
export type Value = number | [line: number, column: number] | string;

/** This and `Rule` are those of analysis/findings.py, with -1 for a stack that does not count. */
export interface Detail {
  ofStack: Column;
  values: (Value | null)[];
  leastShare: number;
}

export interface Rule extends Table<"ofStack" | "subjects" | "handicaps"> {
  code: string;
  leastShare: number;
  leastNs: number;
  leads: boolean;
  details: Record<string, Detail>;
}

export interface PackedSource extends Table<"lineSteps" | "column"> {
  file: number;
  whole: boolean;
  text: string;
}

export type TreeName = "flame" | "totals" | "full";

export interface RecordingData extends Tables {
  kind: "recording";
  run: {
    sampler: string;
    command: string[];
    rate_hz: number | null;
    wall_ns: number | null;
    exit_status: number | null;
    lost: number;
    deopts_logged: boolean;
    warnings: string[];
    notes: string[];
  };
  events: SampledEvent[];
  fewSamples: number;
  mostlyWaited: boolean;
  ends: string[];
  processes: { pid: number | null; name: string | null; host: string | null }[];
  threads: { process: number; tid: number | null; name: string | null }[];
  samples: Table<"timeSteps" | "weight" | "count" | "stack" | "thread" | "event" | "end"> &
    Table<"slowedBy" | "recompiledFor">;
  /** A row for each distinct stack. The owner of an idle one is -1. */
  stacks: Table<"owner" | "tier" | "doubt">;
  /** A stack's holder, which is charged with it, is so many frames above its leaf. */
  trees: Record<TreeName, PackedTree & Table<"leafSteps" | "holder">>;
  rules: Rule[];
  /** By a finding's code, as views/finding_wording.py describes. */
  sentences: Record<string, string[][]>;
  foldedFrame: number;
  sites: Site[];
  deopts: Table<"time" | "process" | "site">;
  compilations: Table<"time" | "process" | "fn" | "tier">;
  sources: PackedSource[];
}

export interface Change {
  before: number;
  after: number;
  error: number;
  verdict: "slower" | "faster" | "unclear";
}

export interface FunctionChange {
  fn: number;
  /** Whether it is in any sample of each run. */
  presence: "both" | "new" | "gone";
  self: Change;
  total: Change;
}

export interface ComparisonData extends Tables {
  kind: "comparison";
  names: [string, string];
  unit: Unit;
  samples: [number, number];
  scale: number;
  overall: Change;
  verdict: string;
  drift: string | null;
  /** The changes to tell of, in order. */
  highlights: { fn: number; part: "self" | "total" }[];
  warnings: string[];
  tree: PackedTree;
  /** Self weights by node. */
  before: Column;
  after: Column;
  changes: FunctionChange[];
  deopts: { new: Site[]; vanished: Site[]; chance: string | null } | null;
}

export type Report = RecordingData | ComparisonData;
