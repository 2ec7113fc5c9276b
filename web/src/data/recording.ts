/** One profile, with the parts that take time to unpack made when first needed. */

import { type Code, type Fn, readCode } from "./code";
import type { RecordingData, TreeName } from "./document";
import { withoutFunctions } from "./folding";
import { runningSum } from "./payload";
import { Source } from "./source";
import { readTree, type Stacks } from "./tree";

export type Span = readonly [from: number, to: number];

/** The kinds of frame that can be folded into their callers. */
export const FOLDS = {
  dependencies: (fn: Fn) => fn.owner === "dependency",
  runtime: (fn: Fn) => fn.owner === "runtime" && fn.kind !== "marker" && fn.kind !== "native",
  native: (fn: Fn) => fn.kind === "native" || fn.kind === "kernel",
};
export type Fold = keyof typeof FOLDS;

export function cached<Key, Value>(cache: Map<Key, Value>, key: Key, make: () => Value): Value {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as Value;
}

function latestEnds(starts: Float64Array, length: (index: number) => number): Float64Array {
  let latest = Number.NEGATIVE_INFINITY;
  return starts.map((start, i) => {
    latest = Math.max(latest, start + length(i));
    return latest;
  });
}

export class Recording {
  readonly code: Code;
  readonly time: Float64Array;
  /** For each sample, the latest moment at which it or an earlier one ends. */
  readonly reached: Float64Array;
  readonly stretchTime: Float64Array;
  readonly span: Span;
  private readonly trees = new Map<string, Stacks>();
  private readonly sources = new Map<number, Source>();

  constructor(readonly data: RecordingData) {
    this.code = readCode(data);
    this.time = runningSum(data.samples.timeSteps);
    this.stretchTime = runningSum(data.stretches.timeSteps);
    const { lasts, weight } = data.samples;
    this.reached = lasts.includes(1)
      ? latestEnds(this.time, (i) => (lasts[i] * weight[i]) / 1000)
      : this.time;
    const stretched = latestEnds(this.stretchTime, (i) => data.stretches.span[i]);
    const stalled = data.stalls.flatMap(({ time, length }) => [time, time + length / 1000]);
    const lists = [this.time, this.reached, this.stretchTime, stretched, stalled, data.deopts.time];
    lists.push(data.collections.time, ...data.levels.map((level) => runningSum(level.timeSteps)));
    if (data.windows) lists.push([...data.windows.span]);
    const moments = lists.flatMap((all) => (all.length ? [all[0], all[all.length - 1]] : []));
    this.span = moments.length ? [Math.min(...moments), Math.max(...moments) + 1] : [0, 1];
  }

  stacks(name: TreeName, folds: readonly Fold[]): Stacks {
    return cached(this.trees, [name, ...folds].join(), () => {
      if (folds.length) {
        const hidden = this.code.functions.map((fn) => folds.some((fold) => FOLDS[fold](fn)));
        return withoutFunctions(this.stacks(name, []), hidden, this.data.foldedFrame);
      }
      const packed = this.data.trees[name];
      const { tree, moved } = readTree(this.code, packed);
      const leaf = new Int32Array(runningSum(packed.leafSteps)).map((node) => moved[node]);
      const holder = leaf.map((node, stack) => {
        let above = node;
        for (let step = packed.holder[stack]; step > 0; step--) above = tree.parent[above];
        return above;
      });
      return { tree, leaf, holder };
    });
  }

  hasText(file: number): boolean {
    return this.data.sources.some((source) => source.file === file);
  }

  source(file: number): Source {
    return cached(this.sources, file, () => {
      const packed = this.data.sources.find((source) => source.file === file);
      if (packed) return new Source(packed);
      const { frames, functions } = this.code;
      const lines = [
        ...frames.line.filter((_, frame) => functions[frames.fn[frame]].file === file),
        ...this.data.sites
          .flatMap((site) => site.stack)
          .filter((place) => functions[place.fn].file === file)
          .map((place) => place.line),
      ];
      return Source.ofLines(file, lines.filter(Boolean));
    });
  }
}
