/** The samples of one series, and the deopts, that pass the page's filters, added up. */

import type { Series, Site, Stall } from "../data/document";
import type { Recording } from "../data/recording";
import { type PackageCost, packageCosts } from "./packages";
import type { Sieve } from "./sieve";
import { StackAmounts } from "./stacks";
import { chosenStalls } from "./wall";
import { sum } from "./weights";

export interface SiteCost {
  id: number;
  site: Site;
  count: number;
  /** The moments of the first and last of those, or else of the last deopt before the range. */
  first: number;
  last: number;
  slower: number;
  compiling: number;
  samples: number;
  /** Null unless the samples are of CPU time. */
  cost: number | null;
}

const NO_SERIES: Series = {
  metric: "",
  name: "",
  unit: "count",
  whole: "",
  isCpuTime: false,
  isWaiting: false,
  isLevel: false,
  holdsThread: false,
  stackSteps: new Int32Array(),
  rules: [],
};

export class Slice {
  readonly recording: Recording;
  readonly series: Series;
  /** What is counted. */
  readonly noun: string;
  readonly weight: number;
  /** The weight without idle samples. */
  readonly busy: number;
  readonly samples: number;
  /** The part of the weight whose labels may be wrong. */
  readonly mislabelled: number;
  readonly stacks: StackAmounts;
  /**
   * Numbers of samples by why their walk ended, and of whole ones by their innermost doubt.
   * Waits differ in length, so they go by weight.
   */
  readonly ends: Float64Array;
  readonly doubts: Float64Array;
  /** Weights by the owner of the code that ran, and by its tier. Idle samples have neither. */
  readonly owners: Float64Array;
  readonly tiers: Float64Array;
  /** Costliest first. */
  readonly sites: SiteCost[];
  /** Longest first. */
  readonly stalls: Stall[];
  private byPackage?: PackageCost[];

  constructor(
    readonly sieve: Sieve,
    private readonly seriesId: number,
  ) {
    this.recording = sieve.recording;
    const { data } = this.recording;
    const zeros = (of: ArrayLike<unknown>) => new Float64Array(of.length);
    this.series = data.series[seriesId] ?? NO_SERIES;
    this.noun = this.series.isWaiting ? "wait" : "sample";
    this.stacks = new StackAmounts(this.recording);
    [this.ends, this.doubts] = [zeros(data.ends), zeros(data.doubts)];
    [this.owners, this.tiers] = [zeros(data.owners), zeros(data.tiers)];
    const sites = data.sites.map((site, id) => ({
      id,
      site,
      count: 0,
      first: Number.POSITIVE_INFINITY,
      last: Number.NEGATIVE_INFINITY,
      slower: 0,
      compiling: 0,
      samples: 0,
      cost: null,
    }));
    this.mislabelled = this.addSamples(sites);
    this.addSplits();
    this.weight = sum(this.stacks.weights);
    this.busy = sum(this.owners);
    this.samples = sum(this.stacks.counts);
    this.sites = this.rankSites(sites);
    this.stalls = chosenStalls(sieve);
  }

  get packages(): PackageCost[] {
    this.byPackage ??= packageCosts(this);
    return this.byPackage;
  }

  eachSample(visit: (sample: number, weight: number) => void): void {
    const { series } = this.recording.data.samples;
    this.sieve.eachSample((i, weight) => series[i] === this.seriesId && visit(i, weight));
  }

  /** As `stacks`, for some of the samples. */
  stacksOf(has: (sample: number) => boolean): StackAmounts {
    const { stack, count } = this.recording.data.samples;
    const found = new StackAmounts(this.recording);
    this.eachSample((i, weight) => {
      if (!has(i)) return;
      found.weights[stack[i]] += weight;
      found.counts[stack[i]] += count[i];
    });
    return found;
  }

  /** Returns the weight whose labels may be wrong. */
  private addSamples(sites: SiteCost[]): number {
    const { ends, doubts } = this;
    const { weights, counts } = this.stacks;
    const { data } = this.recording;
    const { stack, count, end, labels, slowedBy, recompiledFor } = data.samples;
    // The samples of each stack that are whole.
    const whole = new Float64Array(counts.length);
    const { isWaiting } = this.series;
    const { unsure } = data.labelSets;
    let mislabelled = 0;
    this.eachSample((i, weight) => {
      weights[stack[i]] += weight;
      if (unsure[labels[i]]) mislabelled += weight;
      counts[stack[i]] += count[i];
      const size = isWaiting ? weight : count[i];
      if (!end[i]) whole[stack[i]] += size;
      ends[end[i]] += size;
      if (slowedBy[i] >= 0) sites[slowedBy[i]].slower += weight;
      if (recompiledFor[i] >= 0) sites[recompiledFor[i]].compiling += weight;
      const site = Math.max(slowedBy[i], recompiledFor[i]);
      if (site >= 0) sites[site].samples += count[i];
    });
    for (let i = 0; i < whole.length; i++) doubts[data.stacks.doubt[i]] += whole[i];
    return mislabelled;
  }

  private addSplits(): void {
    const { owner, tier } = this.recording.data.stacks;
    for (let stack = 0; stack < owner.length; stack++) {
      if (owner[stack] < 0) continue;
      this.owners[owner[stack]] += this.stacks.weights[stack];
      this.tiers[tier[stack]] += this.stacks.weights[stack];
    }
  }

  /** A deopt has no thread and no labels, and goes with its process. */
  private chosenProcesses(): boolean[] {
    const { sieve } = this;
    const { processes, threads, samples } = this.recording.data;
    const named = new Set(sieve.filter.threads.map((thread) => threads[thread]?.process));
    const working = new Set<number>();
    if (sieve.picksWork) {
      const always = sieve.with({ range: null, threads: [] });
      always.eachSample((i) => working.add(threads[samples.thread[i]].process));
    }
    return processes.map(
      (_, id) => (!named.size || named.has(id)) && (!sieve.picksWork || working.has(id)),
    );
  }

  private rankSites(sites: SiteCost[]): SiteCost[] {
    const { deopts } = this.recording.data;
    const chosen = this.chosenProcesses();
    deopts.time.forEach((moment: number, i: number) => {
      if (!chosen[deopts.process[i]] || moment >= this.sieve.to) return;
      const each = sites[deopts.site[i]];
      each.last = Math.max(each.last, moment);
      if (moment < this.sieve.from) return;
      each.first = Math.min(each.first, moment);
      each.count++;
    });
    for (const each of sites) each.first = Math.min(each.first, each.last);
    if (this.series.isCpuTime) for (const each of sites) each.cost = each.slower + each.compiling;
    return sites
      .filter((each) => each.count || each.cost)
      .sort(
        (a, b) =>
          (b.cost ?? 0) - (a.cost ?? 0) ||
          b.samples - a.samples ||
          b.count - a.count ||
          a.site.since - b.site.since,
      );
  }
}
