/**
 * The shape of the data, as views/html/recording.py and comparison.py write it.
 * Moments are in microseconds, lengths in nanoseconds, and weights in their series' unit.
 * File, package, tier, doubt, line and column 0 stand for none.
 */

import type { Windows } from "../windows/data";
import type { Column } from "./payload";

type Table<Name extends string> = Record<Name, Column>;

export type Owner =
  "own" | "dependency" | "runtime" | "gc" | "compiler" | "native" | "kernel" | "profiler";

export type Unit = "nanoseconds" | "bytes" | "count";

export interface Tables {
  frames: Table<"fn" | "line" | "column" | "tier" | "inlined" | "awaits" | "doubt" | "gap">;
  functions: Table<"kind" | "owner" | "file" | "package" | "line" | "column"> & {
    name: string[];
    /** Empty where it is the same. */
    bareName: string[];
  };
  kinds: string[];
  owners: Owner[];
  files: string[];
  packages: string[];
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
  finding: { code: string; leastShare: number; leastNs: number; arguments: Record<string, Value> };
}

/** The samples of one metric, and for CPU time of one event. Those of two never add up. */
export interface Series {
  metric: string;
  name: string;
  unit: Unit;
  /** What a share is of, as in "3% of the time". */
  whole: string;
  isCpuTime: boolean;
  isWaiting: boolean;
  /** Its samples are readings of heaps, of which only each thread's last one counts. */
  isLevel: boolean;
  /** Its thread does nothing else meanwhile, so it can be part of a stall. */
  holdsThread: boolean;
  /** The distinct stacks that it has, which are the rows of its rules. */
  stackSteps: Column;
  rules: Rule[];
}

/** The number of a function, a line with its column, or a text. */
export type Value = number | [line: number, column: number] | string;

/** This and `Rule` are those of analysis/findings.py, with -1 for a stack that does not count. */
export interface Detail {
  ofStack: Column;
  values: (Value | null)[];
  leastShare: number;
}

export interface Rule extends Table<"ofStack" | "inAll" | "subjects" | "handicaps"> {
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

export interface Stall {
  thread: number;
  time: number;
  length: number;
  /** The range of time that shows just this stall, and the metric that shows the most of it. */
  range: [number, number];
  metric: string;
  /** Null where none of the program's own functions had most of it. */
  at: Place | null;
  unsure: boolean;
  /** What began it, and where its time went. */
  remarks: string[];
}

/** One of analysis/wait_findings.py or memory_findings.py, for all of the page's profile. */
export interface WaitFinding {
  code: string;
  message: string;
  at: Place | null;
  /** Its evidence: the metric in which to look at that place, or an index in `stalls`. */
  metric: string | null;
  stall: number;
}

/** The readings of one gauge of model/memory.py. */
export interface Level extends Table<"timeSteps" | "bytes"> {
  thread: number;
  gauge: string;
  name: string;
  /** It is of its thread's whole process. */
  ofProcess: boolean;
  /** It is one of those that stand for the run. */
  leads: boolean;
}

export type TreeName = "flame" | "totals" | "full";

export interface RecordingData extends Tables {
  kind: "recording";
  /** Where it was read from a place. */
  windows?: Windows;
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
  /** The one on which the page opens. */
  metric: string;
  series: Series[];
  fewSamples: number;
  mostlyWaited: boolean;
  ends: string[];
  /** Names are titles where there are any. `parent` is a pid. */
  processes: {
    pid: number | null;
    name: string | null;
    host: string | null;
    parent: number | null;
  }[];
  threads: { process: number; tid: number | null; name: string | null }[];
  /** One that `lasts` does so from its moment for as long as its weight.
   * One of a reading holds until it is `replacedAt` the next, which is 0 for any other. */
  samples: Table<"timeSteps" | "weight" | "count" | "stack" | "thread" | "series" | "end"> &
    Table<"slowedBy" | "recompiledFor" | "labels" | "request" | "lasts" | "replacedAt"> &
    Table<"package" | "loading" | "load">;
  /**
   * The tree of what loaded what, with parents first, and -1 above it. A sample's `load` is a row
   * of it or -1. `package` is the one that is charged with it, and `loading` the one being loaded.
   */
  loads: Table<"parent" | "package" | "file">;
  /** As in model/wall_time.py, with `span` and the amount of each of `states` in microseconds. */
  stretches: Table<"timeSteps" | "span" | "thread"> & { amounts: Column[] };
  states: string[];
  /** The thread whose states stand for the run. */
  mainThread: number | null;
  /** In order of time. */
  stalls: Stall[];
  waitFindings: WaitFinding[];
  memoryFindings: WaitFinding[];
  /** In the order in which to draw them. */
  levels: Level[];
  /** As in model/memory.py. `kind` is an index in `collectionKinds`. */
  collections: Table<"time" | "length" | "longest" | "thread" | "count" | "kind" | "exact">;
  collectionKinds: { kind: string; name: string }[];
  /** Of their time, beyond which pauses count as estimated. */
  estimatedShare: number;
  mostPausedThread: number | null;
  collectionAdvice: string | null;
  /** The lines whose trend is worth showing, over all of the page's profile. */
  retainers: { at: Place; peak: number; trend: string; grows: boolean }[];
  /** The first stands for none. */
  routes: string[];
  labelSets: Table<"route" | "unsure">;
  /** The series that the table of routes has, and for which a request has `times`. */
  routeSeries: number[];
  /** Those of bytes, which the table of routes has too. */
  routeSizes: number[];
  /** `metric`, an index in `metricNames`, is the one that shows the most of a request. */
  requests: Table<"time" | "length" | "thread" | "labels" | "id" | "count" | "metric"> & {
    times: Column[];
  };
  metricNames: string[];
  /** A row for each distinct stack. The owner of an idle one is -1. */
  stacks: Table<"owner" | "tier" | "doubt">;
  /** A stack's holder, which is charged with it, is so many frames above its leaf. */
  trees: Record<TreeName, PackedTree & Table<"leafSteps" | "holder">>;
  /** By metric and a finding's code, as views/finding_wording.py describes. */
  sentences: Record<string, Record<string, string[][]>>;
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
  novelty: "new" | "gone" | null;
  /** The user's function under which most of the change lies. */
  under: number | null;
  /** The share of its total in which its frame is in doubt. */
  unsure: number;
  self: Change;
  total: Change;
}

export interface ComparisonData extends Tables {
  kind: "comparison";
  names: [string, string];
  unit: Unit;
  samples: [number, number];
  isWaiting: boolean;
  wall: [before: number, after: number] | null;
  /** Those of the main threads. */
  states: [state: string, before: number, after: number][];
  wallRemarks: string[];
  scale: number;
  inShares: boolean;
  /** Each side's whole amount, before any scaling. */
  found: [before: number, after: number];
  /** In words, where the sides are sets of windows. */
  windows: { extents: [string, string]; basis: string; remarks: string[] } | null;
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
