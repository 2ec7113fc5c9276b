/** The pieces that a timeline is made of: an axis, a row of samples and a row of marks. */

import { useMemo, useState } from "preact/hooks";
import type { Span } from "../data/recording";
import { useCanvas } from "../ui/canvas";
import { moment } from "../ui/format";
import type { Part } from "../ui/palette";
import { type Point, Tooltip } from "../ui/Tooltip";
import { height as columnHeight } from "./bins";

const TICK_SPACING = 90;
const MARKS_HEIGHT = 14;
const MARK_RADIUS = 4;
const MARK_REACH = 5;

export interface Scale {
  span: Span;
  width: number;
}

export const xOf = ({ span, width }: Scale, time: number) =>
  ((time - span[0]) / (span[1] - span[0])) * width;

export function Axis(scale: Scale) {
  const { span, width } = scale;
  const least = Math.max(((span[1] - span[0]) * TICK_SPACING) / (width || 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const ticks = [];
  for (let n = Math.ceil(span[0] / step); n * step < span[1]; n++) ticks.push(n * step);
  return (
    <div class="axis">
      {ticks.map((tick) => (
        <span key={tick} style={{ left: `${xOf(scale, tick)}px` }}>
          {xOf(scale, tick) < width - 48 && moment(tick, step)}
        </span>
      ))}
    </div>
  );
}

interface ActivityProps {
  width: number;
  height: number;
  bands: Part[];
  values: Float32Array;
}

export function Activity({ width, height, bands, values }: ActivityProps) {
  const canvas = useCanvas(
    { width, height },
    ({ context, css }) => {
      const bins = values.length / bands.length;
      for (let bin = 0; bin < bins; bin++) {
        const at = bin * bands.length;
        const scale = height / Math.max(columnHeight(values, at, bands.length), 1);
        const left = Math.round((bin * width) / bins);
        const right = Math.round(((bin + 1) * width) / bins);
        let y = height;
        bands.forEach(({ colour }, band) => {
          const bandHeight = values[at + band] * scale;
          if (!bandHeight) return;
          y -= bandHeight;
          context.fillStyle = css(colour);
          context.fillRect(left, y, right - left, bandHeight);
        });
      }
    },
    [values],
  );
  return <canvas ref={canvas} />;
}

export interface Mark {
  time: number;
  /** A deopt points down, and new code up. */
  up?: boolean;
  colour: string;
  /** Of marks that would cover one another, the one of the highest rank is drawn and pointed at. */
  rank?: number;
  text(): string;
  open?(): void;
}

export function Marks({ marks, ...scale }: Scale & { marks: Mark[] }) {
  const [hover, setHover] = useState<{ at: Point; mark: Mark } | null>(null);
  // One at an end of the span stays whole.
  const placeOf = ({ time }: Mark) =>
    Math.min(Math.max(xOf(scale, time), MARK_RADIUS), scale.width - MARK_RADIUS);
  const drawn = useMemo(() => {
    const inSight = marks.filter(({ time }) => time >= scale.span[0] && time <= scale.span[1]);
    const byRank = (a: Mark, b: Mark) => (a.rank ?? 0) - (b.rank ?? 0);
    const cell = (mark: Mark) => Math.round(placeOf(mark) / MARK_REACH);
    const cells = new Map(inSight.sort(byRank).map((mark) => [cell(mark), mark]));
    return [...cells.values()].sort(byRank);
  }, [marks, scale.width, ...scale.span]);
  const canvas = useCanvas(
    { width: scale.width, height: MARKS_HEIGHT },
    ({ context, css }) => {
      for (const mark of drawn) {
        const { up, colour } = mark;
        const x = placeOf(mark);
        const shape = new Path2D(up ? `M${x} 2l4 9h-8z` : `M${x} 12l4-9h-8z`);
        context.fillStyle = css(colour);
        context.fill(shape);
      }
    },
    [drawn],
  );
  const near = (x: number): Mark | undefined => {
    const distance = (mark: Mark) => Math.abs(placeOf(mark) - x);
    return drawn
      .filter((mark) => distance(mark) <= MARK_REACH)
      .sort((a, b) => (b.rank ?? 0) - (a.rank ?? 0) || distance(a) - distance(b))[0];
  };
  return (
    <div class="marks">
      <canvas
        ref={canvas}
        class={hover?.mark.open ? "pointing" : undefined}
        onMouseMove={(event) => {
          const mark = near(event.offsetX);
          setHover(mark ? { mark, at: { x: event.clientX, y: event.clientY } } : null);
        }}
        onMouseLeave={() => setHover(null)}
        onClick={(event) => {
          const open = near(event.offsetX)?.open;
          if (open) event.stopPropagation();
          open?.();
        }}
      />
      {hover && (
        <Tooltip at={hover.at}>
          <span class="muted">{moment(hover.mark.time)}</span> {hover.mark.text()}
        </Tooltip>
      )}
    </div>
  );
}
