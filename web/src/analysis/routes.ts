/** What each route cost, and its slowest requests, added up as in analysis/routes.py. */

import type { Sieve } from "./sieve";
import { sum } from "./weights";

export interface RouteCost {
  /** An index in the recording's `routes`, of which 0 stands for none. */
  endpoint: number;
  requests: number;
  /** From arrival to response: of all its requests, and of the slowest that was kept by itself. */
  latency: number;
  slowest: number;
  /** For each of the recording's `routeSeries`. */
  times: number[];
  /** For each of its `routeSizes`. */
  sizes: number[];
  /** The part of those times whose labels may be wrong. */
  unsure: number;
}

/** Those with the most time first, and last what served no route. */
export function routeCosts(sieve: Sieve): RouteCost[] {
  const { routes, routeSeries, routeSizes, labelSets, samples, requests, series } =
    sieve.recording.data;
  const rows = routes.map((_, endpoint) => {
    const times = routeSeries.map(() => 0);
    const sizes = routeSizes.map(() => 0);
    return { endpoint, requests: 0, latency: 0, slowest: 0, times, sizes, unsure: 0 };
  });
  const columns = series.map((_, index) => routeSeries.indexOf(index));
  sieve.eachSample((i, weight) => {
    const column = columns[samples.series[i]];
    const row = rows[labelSets.route[samples.labels[i]]];
    if (column < 0) {
      const size = routeSizes.indexOf(samples.series[i]);
      if (size >= 0) row.sizes[size] += weight;
      return;
    }
    row.times[column] += weight;
    if (labelSets.unsure[samples.labels[i]]) row.unsure += weight;
  });
  for (const i of chosenRequests(sieve)) {
    const row = rows[labelSets.route[requests.labels[i]]];
    row.requests += requests.count[i];
    row.latency += requests.length[i];
    if (requests.count[i] === 1) row.slowest = Math.max(row.slowest, requests.length[i]);
  }
  return rows
    .filter((row) => row.requests || sum(row.times) || sum(row.sizes))
    .sort((a, b) => +!a.endpoint - +!b.endpoint || sum(b.times) - sum(a.times));
}

/** The rows of the requests that can be opened. */
export function slowestRequests(sieve: Sieve): number[] {
  const { id, length } = sieve.recording.data.requests;
  return chosenRequests(sieve)
    .filter((row) => id[row])
    .sort((a, b) => length[b] - length[a]);
}

function chosenRequests(sieve: Sieve): number[] {
  const { requests, samples } = sieve.recording.data;
  const { time, length, count, thread, labels, id } = requests;
  // A program may set a label in the middle of a request, which then only its samples have.
  const sampled = new Set<number>();
  if (sieve.picksWork) sieve.eachSample((i) => sampled.add(samples.request[i]));
  sampled.delete(0);
  return [...time.keys()].filter(
    (i) =>
      sieve.overlaps(time[i], count[i] === 1 ? length[i] : 0) &&
      sieve.hasThread(thread[i]) &&
      (sieve.hasLabels(labels[i]) || sampled.has(id[i])),
  );
}
