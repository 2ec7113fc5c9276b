/** The text of one file, as rows: a long line has several, and an excerpt has gaps. */

import type { PackedSource } from "./document";
import { type Column, runningSum } from "./payload";

export class Source {
  readonly whole: boolean;
  readonly line: Column;
  readonly column: Column;
  readonly text: string[];

  constructor(packed: PackedSource) {
    this.whole = packed.whole;
    this.line = runningSum(packed.lineSteps);
    this.column = packed.column;
    this.text = packed.text.split("\n").slice(0, this.line.length);
  }

  /** Rows with no text, so that a file that is missing still shows the time of its lines. */
  static ofLines(file: number, lines: Iterable<number>): Source {
    const sorted = Int32Array.from(new Set(lines)).sort();
    return new Source({
      file,
      whole: false,
      lineSteps: sorted.map((line, row) => line - (sorted[row - 1] ?? 0)),
      column: sorted.map(() => 1),
      text: "\n".repeat(sorted.length),
    });
  }

  /** The rows that hold a text, in any case. */
  rowsWith(text: string): number[] {
    const sought = text.trim().toLowerCase();
    if (!sought) return [];
    return [...this.text.keys()].filter((row) => this.text[row].toLowerCase().includes(sought));
  }

  /** The row that holds a place, or -1. */
  rowAt(line: number, column: number): number {
    const isAfter = (row: number) =>
      (this.line[row] - line || this.column[row] - (column || 1)) > 0;
    const row = firstWhere(this.line.length, isAfter) - 1;
    return this.line[row] === line ? row : -1;
  }
}

/** Bisects for the first index that passes a test which all later ones pass too. */
export function firstWhere(length: number, test: (index: number) => boolean): number {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
