/** The functions and frames of a report. */

import type { Owner, Tables } from "./document";

export interface Fn {
  id: number;
  name: string;
  /** What the runtime calls it, where `name` is a title. */
  bareName: string;
  kind: string;
  owner: Owner;
  file: number;
  path: string;
  line: number;
  column: number;
}

export interface Code
  extends Pick<Tables, "frames" | "files" | "tiers" | "doubts" | "passedDoubts"> {
  functions: Fn[];
  hasAsync: boolean;
}

export function readCode(tables: Tables): Code {
  const { functions, kinds, owners, frames, files, tiers, doubts, passedDoubts } = tables;
  const list = functions.name.map((name, id) => ({
    id,
    name,
    bareName: functions.bareName[id] || name,
    kind: kinds[functions.kind[id]],
    owner: owners[functions.owner[id]],
    file: functions.file[id],
    path: files[functions.file[id]],
    line: functions.line[id],
    column: functions.column[id],
  }));
  const hasAsync = frames.awaits.includes(1);
  return { functions: list, hasAsync, frames, files, tiers, doubts, passedDoubts };
}

export const isMarker = (fn: Fn, name: string) => fn.kind === "marker" && fn.name === name;

/** The numbers of the tiers, slowest first. */
export function tiersByRank({ tiers }: Code): number[] {
  return [...tiers.keys()].slice(1).sort((a, b) => tiers[a].rank - tiers[b].rank);
}
