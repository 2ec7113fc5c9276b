/** The states and the stalls of threads, under the page's filters. */

import type { Stall } from "../data/document";
import { firstWhere } from "../data/source";
import type { Sieve } from "./sieve";

/** By chosen thread, its nanoseconds in each state. Nothing ties those to a route or a request. */
export function threadStates(sieve: Sieve): Map<number, Float64Array> {
  const { data, stretchTime } = sieve.recording;
  const { span, thread, amounts } = data.stretches;
  const found = new Map<number, Float64Array>();
  if (sieve.picksWork) return found;
  for (let i = 0; i < span.length; i++) {
    const length = span[i] * 1000;
    if (!sieve.hasThread(thread[i]) || !sieve.overlaps(stretchTime[i], length)) continue;
    const kept = length ? sieve.inside(stretchTime[i], length) / length : 1;
    const sums = found.get(thread[i]) ?? new Float64Array(amounts.length);
    for (let state = 0; state < sums.length; state++)
      sums[state] += amounts[state][i] * 1000 * kept;
    found.set(thread[i], sums);
  }
  return found;
}

/** Longest first. Filters choose stalls, and never change one. */
export function chosenStalls(sieve: Sieve): Stall[] {
  const near = sieve.recording.data.stalls.filter(
    ({ thread, time, length }) => sieve.hasThread(thread) && sieve.overlaps(time, length),
  );
  return (sieve.picksWork ? withWork(near, sieve) : near).sort((a, b) => b.length - a.length);
}

/** Those in which the chosen work ran or was blocked. An await holds up no loop. */
function withWork(stalls: Stall[], sieve: Sieve): Stall[] {
  const { data, time } = sieve.recording;
  const { series, thread, lasts } = data.samples;
  const byThread = data.threads.map((_, id) => stalls.filter((each) => each.thread === id));
  const found = new Set<Stall>();
  sieve.eachSample((i, weight) => {
    if (!data.series[series[i]].holdsThread) return;
    const own = byThread[thread[i]];
    const start = Math.max(time[i], sieve.from);
    const end = start + (lasts[i] ? weight / 1000 : 0.5);
    let at = firstWhere(own.length, (n) => own[n].time + own[n].length / 1000 > start);
    for (; own[at]?.time < end; at++) found.add(own[at]);
  });
  return stalls.filter((each) => found.has(each));
}
