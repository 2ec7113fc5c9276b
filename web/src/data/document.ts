/**
 * The shape of the data, as views/html/recording.py and comparison.py write it.
 * Moments are in microseconds, and weights in nanoseconds or, without times, in samples.
 * File, tier, doubt, line and column 0 stand for none.
 */

import type { Column } from "./payload";

type Table<Name extends string> = Record<Name, Column>;

export type Owner = "own" | "dependency" | "runtime" | "gc" | "compiler" | "native" | "kernel";

export interface Tables {
  frames: Table<"fn" | "line" | "column" | "tier" | "inlined" | "doubt" | "gap">;
  functions: Table<"kind" | "owner" | "file" | "line" | "column"> & { name: string[] };
  kinds: string[];
  owners: Owner[];
  files: string[];
  tiers: { name: string; rank: number }[];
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
  events: { id: number; name: string; timed: boolean }[];
  mostlyWaited: boolean;
  ends: string[];
  processes: { pid: number | null; name: string | null; host: string | null }[];
  threads: { process: number; tid: number | null; name: string | null }[];
  samples: Table<"timeSteps" | "weight" | "count" | "stack" | "thread" | "event" | "end"> &
    Table<"slowedBy" | "recompiledFor">;
  /** A row for each distinct stack. The owner of an idle one is -1. */
  stacks: Table<"owner" | "tier" | "doubt">;
  trees: Record<TreeName, PackedTree & Table<"leafSteps">>;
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
  self: Change;
  total: Change;
}

export interface ComparisonData extends Tables {
  kind: "comparison";
  names: [string, string];
  timed: boolean;
  samples: [number, number];
  scale: number;
  overall: Change;
  warnings: string[];
  tree: PackedTree;
  /** Self weights by node. */
  before: Column;
  after: Column;
  changes: FunctionChange[];
  deopts: { new: Site[]; vanished: Site[] } | null;
}

export type Report = RecordingData | ComparisonData;
