/** Chooses the time range, by dragging or with keys. */

import { useState } from "preact/hooks";
import type { Span } from "../data/recording";
import { useRouter } from "../state/route";
import { useKeys } from "../ui/keys";

// A shorter drag is a click, which clears the range.
const SHORTEST_DRAG = 4;

/** Returns the range to draw, and the handler that starts a drag over `area`. */
export function useRange(span: Span, area: () => DOMRect) {
  const { route, go } = useRouter();
  const [dragged, setDragged] = useState<Span | null>(null);

  const adjust = (shift: number, factor: number) => {
    const [from, to] = route.range ?? span;
    const length = Math.max((to - from) * factor, 10);
    const wanted = (from + to - length) / 2 + shift * length;
    const start = Math.max(span[0], Math.min(wanted, span[1] - length));
    go({ range: length < span[1] - span[0] ? [start, start + length] : null });
  };
  useKeys({
    "[": () => adjust(-0.5, 1),
    "]": () => adjust(0.5, 1),
    "+": () => adjust(0, 0.5),
    "=": () => adjust(0, 0.5),
    "-": () => adjust(0, 2),
  });

  const startDrag = (down: PointerEvent) => {
    const { left, width } = area();
    if (down.button || down.clientX < left || down.clientX > left + width) return;
    const timeAt = ({ clientX }: PointerEvent) =>
      span[0] + Math.min(Math.max((clientX - left) / width, 0), 1) * (span[1] - span[0]);
    const rangeTo = (event: PointerEvent): Span | null => {
      if (Math.abs(event.clientX - down.clientX) < SHORTEST_DRAG) return null;
      const ends = [timeAt(down), timeAt(event)];
      return [Math.min(...ends), Math.max(...ends)];
    };
    const drag = new AbortController();
    const stop = () => {
      drag.abort();
      setDragged(null);
    };
    const finish = (event: PointerEvent) => {
      stop();
      go({ range: rangeTo(event) });
    };
    addEventListener("pointermove", (event) => setDragged(rangeTo(event)), { signal: drag.signal });
    addEventListener("pointerup", finish, { signal: drag.signal });
    addEventListener("pointercancel", stop, { signal: drag.signal });
  };
  return { range: dragged ?? route.range, startDrag };
}
