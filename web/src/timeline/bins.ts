/** Adds samples up into columns over time, by track and by what they were doing. */

import type { Sieve } from "../analysis/sieve";
import { tiersByRank } from "../data/code";
import type { Series } from "../data/document";
import type { Recording, Span } from "../data/recording";
import { firstWhere } from "../data/source";
import { NO_TIER, ownerPart, type Part, SERVICES, tierPart } from "../ui/palette";
import { stepAt } from "../windows/data";

export const BIN_WIDTH = 3;
const SKIP = -1;

// The colour of native frames is made to bear text, and is too faint for thin columns.
const inLane = (part: Part) =>
  part.colour === "native" ? { ...part, colour: "native-band" } : part;

/** The bands of a track, from the bottom, and each distinct stack's. Without tiers, by owner. */
export function bandsOf(
  { code, data }: Recording,
  series: Series,
): { bands: Part[]; ofStack: Int32Array } {
  if (series.isWaiting) {
    const band = { label: series.whole, colour: series.metric, weight: 1 };
    return { bands: [band], ofStack: new Int32Array(data.stacks.owner.length) };
  }
  const tiers = tiersByRank(code);
  if (!tiers.length) {
    const ofStack = new Int32Array(data.stacks.owner);
    return { bands: data.owners.map((owner) => inLane(ownerPart(owner))), ofStack };
  }
  const services = SERVICES.map((owner) => data.owners.indexOf(owner));
  const ofStack = new Int32Array(data.stacks.owner).map((owner, stack) => {
    if (owner < 0) return SKIP;
    const tier = data.stacks.tier[stack];
    return tier ? tiers.indexOf(tier) : tiers.length + 1 + services.indexOf(owner);
  });
  const others = [inLane(NO_TIER), ...services.map((owner) => ownerPart(data.owners[owner]))];
  return { bands: [...tiers.map((tier) => tierPart(code, tier)), ...others], ofStack };
}

export interface Binning {
  span: Span;
  bins: number;
  bands: number;
  tracks: number;
  series: number;
  /** For a sample; negative to leave it out. */
  trackOf(sample: number): number;
  bandOf(sample: number): number;
}

/**
 * For each track, the share of a column's height that each band fills, by bin and then band.
 * It has the chosen work of all threads at all times, since those are chosen on it.
 */
export function binSamples(sieve: Sieve, binning: Binning): Float32Array[] {
  const { data, time } = sieve.recording;
  const { span, bins, bands, trackOf, bandOf } = binning;
  const tracks = Array.from({ length: binning.tracks }, () => new Float32Array(bins * bands));
  const series = data.series[binning.series];
  const perBin = (span[1] - span[0]) / bins;
  const sums = data.windows?.sums;
  const first =
    sums || series?.isWaiting || series?.isLevel
      ? 0
      : firstWhere(time.length, (at) => time[at] >= span[0]);
  for (let i = first; time[i] < span[1]; i++) {
    if (data.samples.series[i] !== binning.series || !sieve.hasWork(i)) continue;
    const track = tracks[trackOf(i)];
    const band = bandOf(i);
    if (!track || band < 0) continue;
    const at = (time[i] - span[0]) / perBin;
    if (series.isLevel) {
      // A reading holds until the next.
      const next = ((data.samples.replacedAt[i] || span[1]) - span[0]) / perBin;
      for (
        let bin = Math.max(Math.floor(at), 0);
        bin < Math.min(Math.floor(next + 1e-6), bins);
        bin++
      )
        track[bin * bands + band] += data.samples.weight[i];
      continue;
    }
    if (sums) {
      const covered = sums.covered[stepAt(sums, time[i])] ?? [time[i], time[i] + 1];
      const [start, end] = covered.map((moment) => (moment - span[0]) / perBin);
      for (let bin = Math.max(Math.floor(start), 0); bin < Math.min(end, bins); bin++) {
        const share = (Math.min(end, bin + 1) - Math.max(start, bin)) / (end - start);
        track[bin * bands + band] += data.samples.weight[i] * share;
      }
      continue;
    }
    if (series.unit !== "nanoseconds") {
      track[Math.floor(at) * bands + band] += data.samples.weight[i];
      continue;
    }
    // Spread over the time that it stands for, or bins would flicker between n and n + 1 samples.
    // A sample of CPU time is at the end of that time, and a wait at its start.
    const length = data.samples.weight[i] / 1000 / perBin;
    const [start, end] = series.isCpuTime ? [at - length, at] : [at, Math.min(at + length, bins)];
    for (let bin = Math.max(Math.floor(start), 0); bin < end; bin++) {
      track[bin * bands + band] += Math.min(end, bin + 1) - Math.max(start, bin);
    }
  }
  // A full column is one busy core, unless no thread ever came near that.
  // Waits can overlap, so theirs is the busiest moment.
  scaleToPeak(tracks, bands, series?.isCpuTime && !sums ? 1 : Number.POSITIVE_INFINITY);
  return tracks;
}

function scaleToPeak(tracks: Float32Array[], bands: number, ceiling: number): void {
  let peak = 0;
  for (const track of tracks) {
    for (let at = 0; at < track.length; at += bands)
      peak = Math.max(peak, height(track, at, bands));
  }
  for (const track of tracks) track.set(track.map((value) => value / Math.min(peak || 1, ceiling)));
}

export function height(track: Float32Array, at: number, bands: number): number {
  let total = 0;
  for (let band = 0; band < bands; band++) total += track[at + band];
  return total;
}
