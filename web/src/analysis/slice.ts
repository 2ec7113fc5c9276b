/** The samples and deopts of the chosen time range, threads and event, added up. */

import type { SampledEvent, Site, TreeName } from "../data/document";
import { cached, type Fold, type Recording, type Span } from "../data/recording";
import { firstWhere } from "../data/source";
import { FunctionTotals } from "./functions";
import { sum, type Weights, weigh } from "./weights";

export interface Filter {
  range: Span | null;
  /** None stands for all. */
  threads: readonly number[];
  event: number;
}

export interface SiteCost {
  id: number;
  site: Site;
  count: number;
  slower: number;
  compiling: number;
  samples: number;
  /** Null unless the samples are of CPU time. */
  cost: number | null;
}

const NO_EVENT: SampledEvent = { id: -1, name: "", unit: "count", whole: "", isCpuTime: false };

export class Slice {
  readonly event: SampledEvent;
  readonly weight: number;
  /** The weight without idle samples. */
  readonly busy: number;
  readonly samples: number;
  /** By distinct stack. */
  readonly weights: Float64Array;
  readonly counts: Float64Array;
  /** Numbers of samples by why their walk ended, and of whole ones by their innermost doubt. */
  readonly ends: Float64Array;
  readonly doubts: Float64Array;
  /** Weights by the owner of the code that ran, and by its tier. Idle samples have neither. */
  readonly owners: Float64Array;
  readonly tiers: Float64Array;
  /** Costliest first. */
  readonly sites: SiteCost[];
  private readonly weighed = new Map<string, Weights>();
  private readonly summed = new Map<Weights, FunctionTotals>();

  constructor(
    readonly recording: Recording,
    filter: Filter,
  ) {
    const { data } = recording;
    const zeros = (of: ArrayLike<unknown>) => new Float64Array(of.length);
    this.event = data.events[filter.event] ?? NO_EVENT;
    [this.weights, this.counts] = [zeros(data.stacks.owner), zeros(data.stacks.owner)];
    [this.ends, this.doubts] = [zeros(data.ends), zeros(data.doubts)];
    [this.owners, this.tiers] = [zeros(data.owners), zeros(data.tiers)];
    const sites = data.sites.map((site, id) => ({
      id,
      site,
      count: 0,
      slower: 0,
      compiling: 0,
      samples: 0,
      cost: null,
    }));
    this.addSamples(filter, sites);
    this.addSplits();
    this.weight = sum(this.weights);
    this.busy = sum(this.owners);
    this.samples = sum(this.ends);
    this.sites = this.rankSites(filter, sites);
  }

  on(name: TreeName, folds: readonly Fold[], amounts: "weights" | "counts" = "weights"): Weights {
    return cached(this.weighed, [name, amounts, ...folds].join(), () => {
      const { tree, leaf } = this.recording.stacks(name, folds);
      return weigh(tree, this[amounts], leaf);
    });
  }

  /** As `on`, with the self weight of each stack given to its holder. */
  charged(name: TreeName, folds: readonly Fold[]): Weights {
    return cached(this.weighed, [name, "charged", ...folds].join(), () => {
      const { tree, holder } = this.recording.stacks(name, folds);
      return { ...this.on(name, folds), self: weigh(tree, this.weights, holder).self };
    });
  }

  functions(name: TreeName, folds: readonly Fold[]): FunctionTotals {
    const weights = this.on(name, folds);
    return cached(this.summed, weights, () => new FunctionTotals(weights));
  }

  private addSamples(filter: Filter, sites: SiteCost[]): void {
    const { weights, counts, ends, doubts } = this;
    const { data, time, span } = this.recording;
    const { thread, event, stack, weight, count, end, slowedBy, recompiledFor } = data.samples;
    const wanted = this.event.id;
    const chosen = new Uint8Array(data.threads.length).fill(filter.threads.length ? 0 : 1);
    for (const id of filter.threads) chosen[id] = 1;
    const [first, last] = (filter.range ?? span).map((moment) =>
      firstWhere(time.length, (i) => time[i] >= moment),
    );
    // The samples of each stack that are whole.
    const whole = new Float64Array(counts.length);
    for (let i = first; i < last; i++) {
      if (!chosen[thread[i]] || event[i] !== wanted) continue;
      weights[stack[i]] += weight[i];
      (end[i] ? counts : whole)[stack[i]] += count[i];
      ends[end[i]] += count[i];
      if (slowedBy[i] >= 0) sites[slowedBy[i]].slower += weight[i];
      if (recompiledFor[i] >= 0) sites[recompiledFor[i]].compiling += weight[i];
      const site = Math.max(slowedBy[i], recompiledFor[i]);
      if (site >= 0) sites[site].samples += count[i];
    }
    for (let i = 0; i < whole.length; i++) {
      counts[i] += whole[i];
      doubts[data.stacks.doubt[i]] += whole[i];
    }
  }

  private addSplits(): void {
    const { owner, tier } = this.recording.data.stacks;
    for (let stack = 0; stack < owner.length; stack++) {
      if (owner[stack] < 0) continue;
      this.owners[owner[stack]] += this.weights[stack];
      this.tiers[tier[stack]] += this.weights[stack];
    }
  }

  private rankSites(filter: Filter, sites: SiteCost[]): SiteCost[] {
    const { deopts, threads } = this.recording.data;
    const [from, to] = filter.range ?? this.recording.span;
    const processes = new Set(filter.threads.map((thread) => threads[thread]?.process));
    deopts.time.forEach((moment: number, i: number) => {
      const inProcess = !processes.size || processes.has(deopts.process[i]);
      if (inProcess && from <= moment && moment < to) sites[deopts.site[i]].count++;
    });
    if (this.event.isCpuTime) for (const each of sites) each.cost = each.slower + each.compiling;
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
