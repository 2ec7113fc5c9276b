/** The windows behind a profile of a place, from views/html/windows.py, and times on their clock. */

import type { Span } from "../data/recording";
import { counted, moment } from "../ui/format";

export interface WindowRow {
  id: string;
  host: string;
  service: string;
  version: string | null;
  span: Span;
  /** These two are in nanoseconds. */
  sampled: number;
  longestStall: number;
  command: string;
  /** The data of a page of it alone, for a few windows. */
  payload: string | null;
}

/** A sample then stands for the windows that start in one step, and is at that step's start. */
export interface Sums {
  step: number;
  /** Where step 0 starts, which is not after the first window does. */
  origin: number;
  /** By step, the time that its windows cover. */
  covered: Record<number, Span>;
}

export interface Windows {
  /** The date of time 0, in milliseconds. */
  epoch: number;
  span: Span;
  count: number;
  hosts: number;
  /** By process. Null where its samples do not tell. */
  services: (string | null)[];
  gaps: Span[];
  /** For equal parts of `span`, the mean number of hosts that were watched. */
  coverage: number[];
  sums: Sums | null;
  listed: WindowRow[];
}

export const hasServices = ({ listed }: Windows) =>
  listed.some(({ service }) => service !== listed[0].service);

export const stepAt = ({ origin, step }: Sums, time: number) => Math.floor((time - origin) / step);

const STEP_UNITS = { day: 86_400e6, hour: 3600e6, minute: 60e6 };

export function stepText({ step }: Sums): string {
  const [unit, length] = Object.entries(STEP_UNITS).find(([, each]) => step % each === 0) ?? [
    "second",
    1e6,
  ];
  return counted(step / length, unit);
}

/** Half a step's sums would be all of them or none, so a range is of whole steps. */
export function snapped(windows: Windows | undefined, range: Span): Span {
  if (!windows?.sums) return range;
  const { origin, step } = windows.sums;
  const [from, to] = range.map((time) => (time - origin) / step);
  let [first, last] = [Math.round(from), Math.round(to)];
  if (range[0] <= windows.span[0]) first = 0;
  if (range[1] >= windows.span[1]) last = Math.ceil(to);
  if (first >= last) {
    first = Math.floor((from + to) / 2);
    last = first + 1;
  }
  return [Math.max(origin + first * step, 0), Math.min(origin + last * step, windows.span[1])];
}

const two = (value: number) => String(value).padStart(2, "0");

/** In the reader's time zone, as `--since` takes it. */
export function clock({ epoch }: Windows, time: number) {
  const at = new Date(Math.round(epoch + time / 1000));
  const minute = `${two(at.getHours())}:${two(at.getMinutes())}`;
  return {
    day: `${at.getFullYear()}-${two(at.getMonth() + 1)}-${two(at.getDate())}`,
    minute,
    second: `${minute}:${two(at.getSeconds())}`,
  };
}

export function spanText(windows: Windows, span: Span): string {
  const [from, to] = span.map((time) => clock(windows, time));
  return `${from.day} ${from.second} to ${to.day === from.day ? "" : `${to.day} `}${to.second}`;
}

/** Among many windows, the seconds since the first say little. */
export function momentText(windows: Windows | undefined, time: number, step?: number): string {
  if (!windows || windows.count === 1) return moment(time, step);
  const { day, second } = clock(windows, time);
  return day === clock(windows, windows.span[0]).day ? second : `${day} ${second}`;
}
