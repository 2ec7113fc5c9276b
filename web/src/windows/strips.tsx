/** The timeline's parts for a place: dates, how many hosts were watched, and the gaps. */

import { useState } from "preact/hooks";
import type { Span } from "../data/recording";
import { useRouter } from "../state/route";
import { Axis, type Scale, xOf } from "../timeline/strips";
import { useCanvas } from "../ui/canvas";
import { counted } from "../ui/format";
import { type Point, Tooltip } from "../ui/Tooltip";
import { clock, snapped, spanText, type Windows } from "./data";

const HEIGHT = 12;
const TICK_SPACING = 90;
const [SECOND, MINUTE, DAY] = [1e6, 60e6, 86_400e6];
const TICKS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];

type Props = Scale & { windows: Windows };

export function ClockAxis({ windows, ...scale }: Props) {
  const { span, width } = scale;
  const least = ((span[1] - span[0]) * TICK_SPACING) / (width || 1);
  if (least < SECOND / 2) return <Axis {...scale} />;
  const step =
    TICKS.map((seconds) => seconds * SECOND).find((each) => each >= least) ??
    Math.ceil(least / DAY) * DAY;
  const local = windows.epoch * 1000 - new Date(windows.epoch).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let n = Math.ceil((local + span[0]) / step); n * step - local < span[1]; n++)
    ticks.push(n * step - local);
  const text = (tick: number) => {
    const { day, minute, second } = clock(windows, tick);
    if (step < MINUTE) return second;
    return step >= DAY || minute === "00:00" ? day : minute;
  };
  return (
    <div class="axis">
      {ticks.map((tick) => (
        <span key={tick} style={{ left: `${xOf(scale, tick)}px` }}>
          {xOf(scale, tick) < width - 64 && text(tick)}
        </span>
      ))}
    </div>
  );
}

/** A click chooses the step or the window under it, for the sidebar to list. */
export function Coverage({ windows, ...scale }: Props) {
  const { go } = useRouter();
  const [hover, setHover] = useState<{ at: Point; time: number } | null>(null);
  const { coverage, span } = windows;
  const perColumn = (span[1] - span[0]) / coverage.length;
  const canvas = useCanvas(
    { width: scale.width, height: HEIGHT },
    ({ context, css }) => {
      const most = Math.max(...coverage);
      context.fillStyle = css("muted");
      coverage.forEach((hosts, column) => {
        const [left, right] = [column, column + 1].map((edge) =>
          Math.round(xOf(scale, span[0] + edge * perColumn)),
        );
        context.fillRect(left, HEIGHT, right - left, (-HEIGHT * hosts) / most);
      });
    },
    [windows, ...scale.span],
  );
  const timeAt = (x: number) => scale.span[0] + (x / scale.width) * (scale.span[1] - scale.span[0]);
  const holds = (time: number) => (each: Span) => each[0] <= time && time < each[1];
  const around = (time: number): Span | undefined => {
    if (windows.gaps.some(holds(time))) return undefined;
    if (windows.sums) return snapped(windows, [time, time]);
    return windows.listed.map((each) => each.span).find(holds(time));
  };
  const text = (time: number) => {
    const gap = windows.gaps.find(holds(time));
    if (gap) return `No windows from ${spanText(windows, gap)}`;
    const hosts = Math.round(coverage[Math.floor((time - span[0]) / perColumn)] ?? 0);
    const { day, second } = clock(windows, time);
    return `${day} ${second}: about ${counted(Math.max(hosts, 1), "host")} watched`;
  };
  return (
    <>
      <span class="memory-name" title={spanText(windows, span)}>
        Watched <span class="muted">{counted(windows.hosts, "host")}</span>
      </span>
      <div class="coverage">
        <canvas
          ref={canvas}
          class="pointing"
          onMouseMove={({ clientX, clientY, offsetX }) =>
            setHover({ at: { x: clientX, y: clientY }, time: timeAt(offsetX) })
          }
          onMouseLeave={() => setHover(null)}
          onClick={(event) => {
            event.stopPropagation();
            go({ range: around(timeAt(event.offsetX)) ?? null });
          }}
        />
        {hover && <Tooltip at={hover.at}>{text(hover.time)}</Tooltip>}
      </div>
    </>
  );
}

/** Drawn over every row, since an empty row would mean an idle program. */
export function Gaps({ windows, ...scale }: Props) {
  return (
    <>
      {windows.gaps.map((gap) => {
        const [left, right] = gap.map((time) =>
          Math.min(Math.max(xOf(scale, time), 0), scale.width),
        );
        return (
          right > left && (
            <div
              key={gap[0]}
              class="gap"
              role="img"
              aria-label={`No windows from ${spanText(windows, gap)}`}
              style={{ left: `${left}px`, width: `${right - left}px` }}
            >
              {right - left > 70 && <span>no windows</span>}
            </div>
          )
        );
      })}
    </>
  );
}
