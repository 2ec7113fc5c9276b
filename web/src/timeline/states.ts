/** Adds the states of threads up into columns over time. */

import type { Recording, Span } from "../data/recording";

/** For each thread that has states, the share of each of them, by bin and then state. */
export function binStates(
  { data, stretchTime }: Recording,
  threads: ReadonlySet<number>,
  span: Span,
  bins: number,
): Map<number, Float32Array> {
  const { thread, span: lengths, amounts } = data.stretches;
  const perBin = (span[1] - span[0]) / bins;
  const found = new Map<number, Float32Array>();
  for (let i = 0; i < thread.length; i++) {
    if (!threads.has(thread[i])) continue;
    const track = found.get(thread[i]) ?? new Float32Array(bins * amounts.length);
    found.set(thread[i], track);
    const start = (stretchTime[i] - span[0]) / perBin;
    const end = start + lengths[i] / perBin;
    for (let bin = Math.max(Math.floor(start), 0); bin < Math.min(end, bins); bin++) {
      const share = (Math.min(end, bin + 1) - Math.max(start, bin)) / (lengths[i] || 1);
      for (let state = 0; state < amounts.length; state++) {
        track[bin * amounts.length + state] += amounts[state][i] * share;
      }
    }
  }
  return found;
}
