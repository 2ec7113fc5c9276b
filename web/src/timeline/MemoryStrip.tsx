/** A process's memory over time, with its collections along the lower edge. */

import { useMemo, useState } from "preact/hooks";
import { pauses } from "../analysis/memory";
import { NO_FILTER } from "../analysis/sieve";
import type { Level, RecordingData } from "../data/document";
import { runningSum } from "../data/payload";
import { firstWhere } from "../data/source";
import { useSession } from "../state/session";
import { useCanvas } from "../ui/canvas";
import { amountText, moment } from "../ui/format";
import type { Part } from "../ui/palette";
import { type Point, Tooltip } from "../ui/Tooltip";
import { pausesText } from "../views/Memory";
import { type Scale, xOf } from "./strips";
import { threadName } from "./tracks";

const HEIGHT = 40;
const TICKS = 6;
const REACH = 3;

const colourOf = (kind: string) => (kind === "major" ? "gc" : "minor-gc");

export function memoryParts({ levels, collections, collectionKinds }: RecordingData): Part[] {
  const gauges = new Map(levels.map(({ name, gauge }) => [name, gauge]));
  const kinds = collectionKinds.filter((_, kind) => collections.kind.includes(kind));
  return [
    ...[...gauges].map(([label, colour]) => ({ label, colour, weight: 1 })),
    ...kinds.map(({ kind, name }) => ({ label: `GC, ${name}`, colour: colourOf(kind), weight: 1 })),
  ];
}

export function MemoryStrip({ process, ...scale }: Scale & { process: number }) {
  const { recording, slice } = useSession();
  const { data } = recording;
  const { collections: rows, threads } = data;
  const [hover, setHover] = useState<{ at: Point; x: number } | null>(null);
  const isOwn = (thread: number) => threads[thread].process === process;
  const { curves, peak } = useMemo(() => {
    const own = data.levels.filter(({ thread }) => isOwn(thread));
    const sizes = own.flatMap((level) => Array.from(level.bytes));
    return {
      curves: own.map((level) => ({ level, times: runningSum(level.timeSteps) })),
      peak: sizes.reduce((a, b) => Math.max(a, b), 0),
    };
  }, [data, process]);
  const canvas = useCanvas(
    { width: scale.width, height: HEIGHT },
    ({ context, css }) => {
      const floor = HEIGHT - TICKS - 1;
      for (const { level, times } of curves) {
        context.beginPath();
        context.moveTo(xOf(scale, times[0]), floor);
        times.forEach((time, i) => {
          context.lineTo(xOf(scale, time), floor * (1 - level.bytes[i] / peak));
        });
        context.lineTo(xOf(scale, times[times.length - 1]), floor);
        context.fillStyle = css(level.gauge);
        context.fill();
      }
      // The rarer kinds come later, and so lie on top.
      data.collectionKinds.forEach(({ kind }, index) => {
        context.fillStyle = css(colourOf(kind));
        for (let i = 0; i < rows.time.length; i++) {
          if (rows.kind[i] !== index || !isOwn(rows.thread[i])) continue;
          const left = xOf(scale, rows.time[i]);
          const lasting = rows.count[i] === 1 ? rows.length[i] : 0;
          const right = xOf(scale, rows.time[i] + lasting / 1000);
          context.fillRect(
            left,
            floor + 1,
            Math.max(right - left, kind === "major" ? 2 : 1),
            TICKS,
          );
        }
      });
    },
    [curves, ...scale.span],
  );
  const whose = (thread: number) =>
    threads[thread].tid === data.processes[process].pid ? "" : ` of ${threadName(data, thread)}`;
  const facts = (x: number) => {
    const [from, time, to] = [x - REACH, x, x + REACH].map(
      (at) => scale.span[0] + (at / scale.width) * (scale.span[1] - scale.span[0]),
    );
    const sized = (level: Level, i: number) =>
      `${level.name}${whose(level.thread)} ${amountText(level.bytes[i], "bytes")}`;
    const near = slice.sieve.with({ ...NO_FILTER, range: [from, to] });
    return [
      moment(time),
      ...curves.flatMap(({ level, times }) => {
        const last = firstWhere(times.length, (i) => times[i] > time) - 1;
        return last < 0 || from > times[times.length - 1] ? [] : [sized(level, last)];
      }),
      ...[...new Set(rows.thread)]
        .filter(isOwn)
        .flatMap((id) =>
          pauses(near, id).map((each) => `GC${whose(id)}: ${pausesText(each, data)}`),
        ),
    ];
  };
  return (
    <>
      <span class="memory-name">
        memory <span class="muted">{peak > 0 && `peak ${amountText(peak, "bytes")}`}</span>
      </span>
      <div class="memory">
        <canvas
          ref={canvas}
          onMouseMove={(event) =>
            setHover({ x: event.offsetX, at: { x: event.clientX, y: event.clientY } })
          }
          onMouseLeave={() => setHover(null)}
        />
        {hover && <Tooltip at={hover.at}>{facts(hover.x).join(" · ")}</Tooltip>}
      </div>
    </>
  );
}
