/** The samples and deopts of the chosen time range, threads and event, added up. */

import type { Site, TreeName } from "../data/document";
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
  /** Null where the samples have no times to estimate it from. */
  cost: number | null;
}

export class Slice {
  readonly timed: boolean;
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
  /** Costliest first. */
  readonly sites: SiteCost[];
  private readonly weighed = new Map<string, Weights>();
  private readonly summed = new Map<Weights, FunctionTotals>();

  constructor(
    readonly recording: Recording,
    filter: Filter,
  ) {
    const { data, time } = recording;
    const { samples, stacks } = data;
    const event = data.events[filter.event];
    const [from, to] = filter.range ?? recording.span;
    const chosen = data.threads.map(() => !filter.threads.length);
    for (const thread of filter.threads) chosen[thread] = true;

    this.timed = event?.timed ?? true;
    this.weights = new Float64Array(stacks.owner.length);
    this.counts = new Float64Array(stacks.owner.length);
    this.ends = new Float64Array(data.ends.length);
    this.doubts = new Float64Array(data.doubts.length);
    const sites = data.sites.map((site, id) => ({ id, site, count: 0, slower: 0, compiling: 0 }));
    const end = firstWhere(time.length, (i) => time[i] >= to);
    for (let i = firstWhere(time.length, (i) => time[i] >= from); i < end; i++) {
      if (!chosen[samples.thread[i]] || samples.event[i] !== event.id) continue;
      const stack = samples.stack[i];
      this.weights[stack] += samples.weight[i];
      this.counts[stack] += samples.count[i];
      this.ends[samples.end[i]] += samples.count[i];
      if (!samples.end[i]) this.doubts[stacks.doubt[stack]] += samples.count[i];
      if (samples.slowedBy[i] >= 0) sites[samples.slowedBy[i]].slower += samples.weight[i];
      if (samples.recompiledFor[i] >= 0) {
        sites[samples.recompiledFor[i]].compiling += samples.weight[i];
      }
    }
    this.weight = sum(this.weights);
    this.busy = sum(this.split("owner"));
    this.samples = sum(this.counts);

    const processes = new Set(filter.threads.map((thread) => data.threads[thread]?.process));
    data.deopts.time.forEach((moment: number, i: number) => {
      const inProcess = !processes.size || processes.has(data.deopts.process[i]);
      if (inProcess && from <= moment && moment < to) sites[data.deopts.site[i]].count++;
    });
    this.sites = sites
      .map((each) => {
        const measured = each.site.cost !== null && !filter.event;
        return { ...each, cost: measured ? each.slower + each.compiling : null };
      })
      .filter((each) => each.count || each.cost)
      .sort((a, b) => (b.cost ?? 0) - (a.cost ?? 0));
  }

  on(name: TreeName, folds: readonly Fold[], amounts: "weights" | "counts" = "weights"): Weights {
    return cached(this.weighed, [name, amounts, ...folds].join(), () => {
      const { tree, leaf } = this.recording.stacks(name, folds);
      return weigh(tree, this[amounts], leaf);
    });
  }

  functions(name: TreeName, folds: readonly Fold[]): FunctionTotals {
    const weights = this.on(name, folds);
    return cached(this.summed, weights, () => new FunctionTotals(weights));
  }

  /** Weights by the owner of the code that ran, or by its tier. Idle samples have neither. */
  split(by: "owner" | "tier"): Float64Array {
    const { stacks, owners, tiers } = this.recording.data;
    const sums = new Float64Array((by === "owner" ? owners : tiers).length);
    this.weights.forEach((weight, stack) => {
      if (stacks.owner[stack] >= 0) sums[stacks[by][stack]] += weight;
    });
    return sums;
  }
}
