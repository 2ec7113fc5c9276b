/** Decides which processes and threads get a row of the timeline. */

import type { Sieve } from "../analysis/sieve";
import { ranked, sum } from "../analysis/weights";
import type { RecordingData } from "../data/document";
import { counted } from "../ui/format";
import { hasServices } from "../windows/data";

// Until all are asked for, a thread with less of its process's time shares a row.
const MINOR_SHARE = 0.1;
// The same for a process, of the time of all.
const MINOR_PROCESS_SHARE = 0.005;
const FEW = { processes: 6, threads: 6 };
const MANY = { processes: 100, threads: 100 };

export interface Track {
  name: string;
  threads: number[];
  /** This decides the rows, so that choosing a route moves nothing under the pointer. */
  weight: number;
  /** The part of it in the chosen route or request. */
  chosen: number;
}

export interface Group extends Track {
  processes: number[];
  tracks: Track[];
}

export function processName({ processes, windows }: RecordingData, id: number): string {
  const { name, pid, host } = processes[id];
  const hasOthers = processes.some((each) => each.host !== host);
  const service = windows && hasServices(windows) && windows.services[id];
  return [name ?? "process", pid, service, hasOthers && host].filter(Boolean).join(" ");
}

/** Empty unless the profile has the process that started this one. */
export function parentName(data: RecordingData, id: number): string {
  const { parent, host } = data.processes[id];
  const found = data.processes.findIndex((each) => each.pid === parent && each.host === host);
  return parent === null || found < 0 ? "" : processName(data, found);
}

export function threadName({ threads, processes }: RecordingData, id: number): string {
  const { name, tid, process } = threads[id];
  if (tid && tid === processes[process].pid) return "main thread";
  return [name ?? "thread", tid].filter(Boolean).join(" ");
}

/** The threads of a choice, by the name of their process where they are all that it has. */
export function choiceName(data: RecordingData, chosen: readonly number[]): string {
  const known = chosen.filter((id) => data.threads[id]);
  const processes = [...new Set(known.map((id) => data.threads[id].process))];
  const isWhole = threadsOf(data, processes).length === known.length;
  if (isWhole && processes.length === 1) return processName(data, processes[0]);
  if (isWhole && processes.length) return `${processes.length} processes`;
  return known.length === 1 ? threadName(data, known[0]) : counted(chosen.length, "thread");
}

function threadsOf({ threads }: RecordingData, processes: number[]): number[] {
  const wanted = new Set(processes);
  return [...threads.keys()].filter((id) => wanted.has(threads[id].process));
}

export function groupThreads(sieve: Sieve, series: number, all: boolean): Group[] {
  const { data } = sieve.recording;
  const { samples, threads, processes } = data;
  const byThread = new Float64Array(threads.length);
  const ofWork = new Float64Array(threads.length);
  for (let i = 0; i < samples.thread.length; i++) {
    if (samples.series[i] !== series || samples.replacedAt[i]) continue;
    byThread[samples.thread[i]] += samples.weight[i];
    if (sieve.hasWork(i)) ofWork[samples.thread[i]] += samples.weight[i];
  }
  // These have something to show even without samples.
  const watched = new Set(data.stalls.map((stall) => stall.thread));
  if (data.mainThread !== null) watched.add(data.mainThread);
  // A heap whose last reading is empty still has its earlier ones.
  samples.replacedAt.forEach((time: number, i: number) => {
    if (time && samples.series[i] === series) watched.add(samples.thread[i]);
  });
  const listed = new Set([...ranked(byThread), ...watched, ...(all ? data.stretches.thread : [])]);
  const members = processes.map((): number[] => []);
  for (const thread of listed) members[threads[thread].process].push(thread);
  // A process is chosen with all its threads, also those that have samples only of another metric.
  const everyThread = processes.map((): number[] => []);
  for (const [id, { process }] of threads.entries()) everyThread[process].push(id);
  const track = (name: string, ids: number[]): Track => ({
    name,
    threads: ids,
    weight: sum(ids.map((id) => byThread[id])),
    chosen: sum(ids.map((id) => ofWork[id])),
  });
  const limit = all ? MANY : FEW;
  const withDeopts = new Set(data.deopts.process);

  const groups = members
    .map((ids, process): Group => {
      const whole = track(processName(data, process), everyThread[process]);
      const least = all ? 0 : MINOR_SHARE * whole.weight;
      let apart = ids.filter(
        (id, rank) =>
          !rank ||
          id === data.mainThread ||
          (rank < limit.threads && (byThread[id] >= least || watched.has(id))),
      );
      if (apart.length === ids.length - 1) apart = ids;
      const tracks = apart.map((id) => track(threadName(data, id), [id]));
      const rest = ids.filter((id) => !apart.includes(id));
      if (rest.length) tracks.push(track(counted(rest.length, "other thread"), rest));
      return { ...whole, processes: [process], tracks };
    })
    .filter((group) => group.tracks.length || withDeopts.has(group.processes[0]))
    .sort((a, b) => b.weight - a.weight);

  const least = all ? 0 : MINOR_PROCESS_SHARE * sum(byThread);
  const isNotable = (group: Group) =>
    group.weight >= least || group.threads.some((id) => watched.has(id));
  const kept = groups.filter(isNotable).slice(0, limit.processes);
  const rest = groups.filter((group) => !kept.includes(group));
  if (rest.length < 2) return groups;
  const ids = rest.flatMap((group) => group.threads);
  const merged = {
    ...track(`${rest.length} other processes`, ids),
    processes: rest.flatMap((group) => group.processes),
    tracks: [track(counted(ids.length, "thread"), ids)],
  };
  return [...kept, merged];
}
