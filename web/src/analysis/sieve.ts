/** What passes the page's filters. It follows analysis/selection.py and analysis/spans.py. */

import type { Recording, Span } from "../data/recording";
import { firstWhere } from "../data/source";

/** The part of the program's work that is chosen. Null stands for all. */
export interface Work {
  /** An index in the recording's `routes`. */
  endpoint: number | null;
  request: number | null;
}

export interface Filter extends Work {
  range: Span | null;
  /** None stands for all. */
  threads: readonly number[];
}

export const ALL_WORK: Work = { endpoint: null, request: null };
export const NO_FILTER: Filter = { ...ALL_WORK, range: null, threads: [] };
const ALL_TIME: Span = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];

export class Sieve {
  readonly from: number;
  readonly to: number;
  /** Whether it chooses among the samples that one thread has in one stretch of time. */
  readonly picksWork: boolean;
  private readonly threads: Uint8Array;

  constructor(
    readonly recording: Recording,
    readonly filter: Filter,
  ) {
    [this.from, this.to] = filter.range ?? ALL_TIME;
    this.picksWork = filter.endpoint !== null || filter.request !== null;
    this.threads = new Uint8Array(recording.data.threads.length).fill(+!filter.threads.length);
    for (const id of filter.threads) this.threads[id] = 1;
  }

  get isOpen(): boolean {
    return !this.picksWork && !this.filter.range && !this.filter.threads.length;
  }

  with(change: Partial<Filter>): Sieve {
    return new Sieve(this.recording, { ...this.filter, ...change });
  }

  hasThread(thread: number): boolean {
    return this.threads[thread] === 1;
  }

  hasLabels(labels: number): boolean {
    const { endpoint } = this.filter;
    return endpoint === null || this.recording.data.labelSets.route[labels] === endpoint;
  }

  hasWork(sample: number): boolean {
    if (!this.picksWork) return true;
    const { labels, request } = this.recording.data.samples;
    const wanted = this.filter.request;
    return this.hasLabels(labels[sample]) && (wanted === null || request[sample] === wanted);
  }

  /** For a moment, and a length in nanoseconds. */
  overlaps(time: number, length: number): boolean {
    return time < this.to && (time >= this.from || time + length / 1000 > this.from);
  }

  /** The nanoseconds of such a span that lie in the range. */
  inside(time: number, length: number): number {
    return Math.min(length, (this.to - time) * 1000) - Math.max((this.from - time) * 1000, 0);
  }

  /** Visits the samples that pass, of any series, each with the part of its weight that does. */
  eachSample(visit: (sample: number, weight: number) => void): void {
    const { data, time, reached } = this.recording;
    const { thread, weight, lasts, replacedAt } = data.samples;
    const first = firstWhere(time.length, (i) => reached[i] >= this.from);
    const last = firstWhere(time.length, (i) => time[i] >= this.to);
    for (let i = first; i < last; i++) {
      if (!this.threads[thread[i]] || !this.hasWork(i)) continue;
      if (replacedAt[i] && replacedAt[i] < this.to) continue;
      if (!lasts[i]) {
        if (time[i] >= this.from) visit(i, weight[i]);
      } else if (this.overlaps(time[i], weight[i])) visit(i, this.inside(time[i], weight[i]));
    }
  }
}
