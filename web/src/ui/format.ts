/** Numbers and places as text. Numbers are written as in views/units.py. */

import type { Fn } from "../data/code";
import type { RecordingData, Unit } from "../data/document";

// Far into a minified line, only the column tells functions apart.
const FAR_COLUMN = 200;

/** Rounds an exact half to even, as Python does and `toFixed` does not. */
function fixed(value: number, decimals: number): string {
  const isHalf = (value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

export const integer = (value: number) => value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${integer(count)} ${count === 1 ? noun : plural}`;
}

/** How often a site deoptimized. One that only has a cost in the chosen time did so before it. */
export const times = (count: number) => ["earlier", "once"][count] ?? counted(count, "time");

export function duration(nanoseconds: number): string {
  const milliseconds = nanoseconds / 1e6;
  const hours = milliseconds / 3.6e6;
  if (hours >= 2) return `${hours < 99.995 ? fixed(hours, 2) : integer(hours)} h`;
  if (milliseconds >= 99_995) return `${integer(milliseconds / 1000)} s`;
  if (milliseconds >= 999.5) return `${fixed(milliseconds / 1000, 2)} s`;
  return `${fixed(milliseconds, milliseconds > 0 && milliseconds < 0.95 ? 2 : 0)} ms`;
}

function byteSize(bytes: number): string {
  if (bytes < 999.5) return `${fixed(bytes, 0)} B`;
  let [size, step] = [bytes / 1024, 0];
  for (; size >= 999.5 && step < 3; step++) size /= 1024;
  const digits = size < 99.95 ? fixed(size, size < 9.995 ? 2 : 1) : integer(Number(fixed(size, 0)));
  return `${digits} ${"KMGT"[step]}iB`;
}

const WRITERS = { nanoseconds: duration, bytes: byteSize, count: integer };

export const amountText = (weight: number, unit: Unit) => WRITERS[unit](weight);

/** Never rounds a part to nothing or to the whole. */
export function percent(part: number, whole: number): string {
  const value = (part / (whole || 1)) * 100;
  if (value > 0 && value < 0.05) return "<0.1%";
  if (value === 100) return "100%";
  return `${fixed(value < 100 ? Math.min(value, 99.9) : value, 1)}%`;
}

/** A moment on the timeline, with the digits that tell it from one a `step` later. */
export function moment(microseconds: number, step = 1000): string {
  const decimals = Math.max(0, Math.ceil(6 - Math.log10(step) - 1e-9));
  return `${(microseconds / 1e6).toFixed(decimals)} s`;
}

export const metricName = (metric: string) =>
  metric === "cpu" ? "CPU" : metric[0].toUpperCase() + metric.slice(1);

export const routeName = ({ routes }: RecordingData, endpoint: number) =>
  routes[endpoint] || "(no route)";

export const loadName = ({ loads, packages, files }: RecordingData, row: number) =>
  packages[loads.package[row]] || shortPath(files[loads.file[row]]);

/** The file's name, with the package's where it is a dependency. */
export function shortPath(path: string): string {
  const name = path.slice(path.lastIndexOf("/") + 1);
  const inPackage = /.*node_modules\/((?:@[^/]+\/)?[^/]+)\/(.*\/)?/.exec(path);
  if (inPackage) return `${inPackage[1]}/${inPackage[2] ? "…/" : ""}${name}`;
  return path.startsWith("node:") ? path : name || path;
}

export function placeText(path: string, line: number, column = 0): string {
  return [path, line, line && column].filter(Boolean).join(":");
}

export const shortPlace = (fn: Fn) =>
  placeText(shortPath(fn.path), fn.line, fn.column > FAR_COLUMN ? fn.column : 0);

/** A name that tells one anonymous function from the next. */
export const label = (fn: Fn) =>
  fn.name === "(anonymous)" ? `${fn.name} ${shortPlace(fn)}` : fn.name;
