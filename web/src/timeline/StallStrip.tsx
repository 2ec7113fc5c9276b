/** The stalls of some threads, as bars over their length. Clicking one shows just that stall. */

import { useState } from "preact/hooks";
import type { Stall } from "../data/document";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { useCanvas } from "../ui/canvas";
import { duration } from "../ui/format";
import { type Point, Tooltip } from "../ui/Tooltip";
import { StallText, showingStall } from "../views/Stalls";
import { type Scale, xOf } from "./strips";

const HEIGHT = 13;
const NARROWEST = 3;
const REACH = 3;

export function StallStrip({ stalls, ...scale }: Scale & { stalls: Stall[] }) {
  const { go } = useRouter();
  const { data } = useSession().recording;
  const [hover, setHover] = useState<{ at: Point; stall: Stall } | null>(null);
  const edges = ({ time, length }: Stall) => {
    const left = xOf(scale, time);
    return [left, Math.max(xOf(scale, time + length / 1000) - 1, left + NARROWEST)];
  };
  const canvas = useCanvas(
    { width: scale.width, height: HEIGHT },
    ({ context, css }) => {
      context.font = `10px ${css("sans")}`;
      context.textBaseline = "middle";
      for (const stall of stalls) {
        const [left, right] = edges(stall).map((x) => Math.min(Math.max(x, 0), scale.width));
        context.fillStyle = css("stall");
        context.fillRect(left, 0, right - left, HEIGHT - 1);
        const text = duration(stall.length);
        if (context.measureText(text).width + 6 > right - left) continue;
        context.fillStyle = css("truncated-ink");
        context.fillText(text, left + 3, HEIGHT / 2);
      }
    },
    [stalls, ...scale.span],
  );
  /** Of several under one pixel, the longest. */
  const near = (x: number) => {
    const distance = (stall: Stall) => {
      const [left, right] = edges(stall);
      return Math.max(left - x, x - right, 0);
    };
    return stalls
      .filter((stall) => distance(stall) <= REACH)
      .sort((a, b) => distance(a) - distance(b) || b.length - a.length)
      .at(0);
  };
  return (
    <div class="stalls">
      <canvas
        ref={canvas}
        class={hover ? "pointing" : undefined}
        onMouseMove={(event) => {
          const stall = near(event.offsetX);
          setHover(stall ? { stall, at: { x: event.clientX, y: event.clientY } } : null);
        }}
        onMouseLeave={() => setHover(null)}
        onClick={(event) => {
          const stall = near(event.offsetX);
          setHover(null);
          if (!stall) return;
          event.stopPropagation();
          go(showingStall(data, stall));
        }}
      />
      {hover && (
        <Tooltip at={hover.at}>
          <StallText stall={hover.stall} />
        </Tooltip>
      )}
    </div>
  );
}
