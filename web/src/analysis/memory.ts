/** Memory and collections under the page's filters, added up as in analysis/memory.py. */

import type { Level } from "../data/document";
import { runningSum } from "../data/payload";
import type { Sieve } from "./sieve";

export interface Extent {
  level: Level;
  start: number;
  peak: number;
  end: number;
}

export interface Pauses {
  /** An index in the recording's `collectionKinds`. */
  kind: number;
  count: number;
  total: number;
  longest: number;
  /** Of the rows that sum several, in which a longer pause could hide. */
  largestSum: number;
  estimated: boolean;
}

/** For each level that has readings in the chosen time and threads. */
export function extents(sieve: Sieve, levels: Level[]): Extent[] {
  const { threads } = sieve.recording.data;
  const isChosen = ({ thread, ofProcess }: Level) =>
    ofProcess
      ? threads.some((each, id) => each.process === threads[thread].process && sieve.hasThread(id))
      : sieve.hasThread(thread);
  return levels.filter(isChosen).flatMap((level) => {
    const times = runningSum(level.timeSteps);
    const sizes = Array.from(level.bytes).filter((_, i) => sieve.overlaps(times[i], 0));
    const peak = sizes.reduce((a, b) => Math.max(a, b), 0);
    return sizes.length ? [{ level, start: sizes[0], peak, end: sizes[sizes.length - 1] }] : [];
  });
}

/** Of one thread, by kind. Nothing ties a collection to a route or a request. */
export function pauses(sieve: Sieve, thread: number): Pauses[] {
  const { collections: rows, collectionKinds, estimatedShare } = sieve.recording.data;
  if (sieve.picksWork || !sieve.hasThread(thread)) return [];
  const sums = collectionKinds.map((_, kind) => {
    return { kind, count: 0, total: 0, longest: 0, largestSum: 0, guessed: 0 };
  });
  for (let i = 0; i < rows.time.length; i++) {
    const lasting = rows.count[i] === 1 ? rows.length[i] : 0;
    if (rows.thread[i] !== thread || !sieve.overlaps(rows.time[i], lasting)) continue;
    const sum = sums[rows.kind[i]];
    sum.count += rows.count[i];
    sum.total += rows.length[i];
    sum.longest = Math.max(sum.longest, rows.longest[i]);
    if (rows.count[i] > 1) sum.largestSum = Math.max(sum.largestSum, rows.length[i]);
    if (!rows.exact[i]) sum.guessed += rows.length[i];
  }
  return sums
    .filter((each) => each.count)
    .map((each) => ({ ...each, estimated: each.guessed > estimatedShare * each.total }));
}
