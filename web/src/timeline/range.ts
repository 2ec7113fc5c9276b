/** Chooses the time range, by dragging or with keys. */

import { useRef, useState } from "preact/hooks";
import type { Span } from "../data/recording";
import { useRouter } from "../state/route";
import { useKeys } from "../ui/keys";
import { snapped, type Windows } from "../windows/data";

// A shorter drag is a click, which clears the range.
const SHORTEST_DRAG = 4;

/** A span of the given length around a moment, moved as little as puts it inside `bounds`. */
function fitted(middle: number, length: number, bounds: Span): Span {
  const start = Math.max(bounds[0], Math.min(middle - length / 2, bounds[1] - length));
  return [start, Math.min(start + length, bounds[1])];
}

/** The magnified time after a change of the range, which it keeps in sight. */
function following(window: Span, [from, to]: Span): Span {
  const length = Math.max(window[1] - window[0], to - from);
  const start = Math.max(Math.min(window[0], from), to - length);
  return [start, start + length];
}

/** Returns the range to draw, and the handlers for the element that holds `area`. */
export function useRange(whole: Span, area: () => DOMRect, windows?: Windows) {
  const { route, go } = useRouter();
  const span = route.window ?? whole;
  const [dragged, setDragged] = useState<Span | null>(null);
  const wasDrag = useRef(false);

  const adjust = (shift: number, factor: number) => {
    const [from, to] = route.range ?? span;
    const length = Math.max((to - from) * factor, 10);
    if (length >= whole[1] - whole[0]) return go({ range: null, window: null });
    const moved = Math.sign(shift) * Math.max(Math.abs(shift) * length, windows?.sums?.step ?? 0);
    const range = snapped(windows, fitted((from + to) / 2 + moved, length, whole));
    go({ range, window: route.window && following(route.window, range) });
  };
  useKeys({
    "[": () => adjust(-0.5, 1),
    "]": () => adjust(0.5, 1),
    "+": () => adjust(0, 0.5),
    "=": () => adjust(0, 0.5),
    "-": () => adjust(0, 2),
  });

  const isInArea = ({ clientX }: MouseEvent) => clientX >= area().left && clientX <= area().right;
  const startDrag = (down: PointerEvent) => {
    wasDrag.current = false;
    if (down.button || !isInArea(down)) return;
    const { left, width } = area();
    const timeAt = ({ clientX }: PointerEvent) =>
      span[0] + Math.min(Math.max((clientX - left) / width, 0), 1) * (span[1] - span[0]);
    const rangeTo = (event: PointerEvent): Span | null => {
      if (Math.abs(event.clientX - down.clientX) < SHORTEST_DRAG) return null;
      const ends = [timeAt(down), timeAt(event)];
      return snapped(windows, [Math.min(...ends), Math.max(...ends)]);
    };
    const drag = new AbortController();
    const stop = () => {
      drag.abort();
      setDragged(null);
    };
    const finish = (event: PointerEvent) => {
      stop();
      const range = rangeTo(event);
      wasDrag.current = !!range;
      if (range) go({ range });
    };
    addEventListener("pointermove", (event) => setDragged(rangeTo(event)), { signal: drag.signal });
    addEventListener("pointerup", finish, { signal: drag.signal });
    addEventListener("pointercancel", stop, { signal: drag.signal });
  };
  const handlers = {
    onPointerDown: startDrag,
    // A drag ends with a click, which must not open the mark or stall under it.
    onClickCapture: (event: MouseEvent) =>
      event.detail && wasDrag.current && event.stopPropagation(),
    onClick: (event: MouseEvent) => isInArea(event) && go({ range: null }),
  };
  return { range: dragged ?? route.range, handlers };
}
