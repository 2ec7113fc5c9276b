/** Which rows of a long listing are in the document. What the reader is looking at stays put. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";

// This many rows are shown on each side of the target, and as many more on request.
const REACH = 300;

/** The target's row has the class "selected" in `box`, which scrolls. */
export function useRowsAround(target: number, count: number) {
  const box = useRef<HTMLDivElement>(null);
  const around = () => ({ start: Math.max(target - REACH, 0), end: target + REACH });
  const [kept, setKept] = useState(around);
  const rows = target < 0 || (target >= kept.start && target < kept.end) ? kept : around();

  useLayoutEffect(() => {
    setKept(rows);
    const row = box.current?.querySelector(".selected");
    const heading = box.current?.querySelector("thead th");
    if (!box.current || !row || !heading) return;
    const { top, bottom } = row.getBoundingClientRect();
    const isInSight =
      top >= heading.getBoundingClientRect().bottom &&
      bottom <= box.current.getBoundingClientRect().bottom;
    if (!isInSight) row.scrollIntoView({ block: "center" });
  }, [target]);

  // Earlier rows push the others down, so the distance to the end is what must be kept.
  const fromEnd = useRef(0);
  useLayoutEffect(() => {
    if (box.current && fromEnd.current)
      box.current.scrollTop = box.current.scrollHeight - fromEnd.current;
    fromEnd.current = 0;
  }, [rows.start]);
  return {
    box,
    start: rows.start,
    end: Math.min(rows.end, count),
    showEarlier() {
      const { scrollHeight, scrollTop } = box.current as Element;
      fromEnd.current = scrollHeight - scrollTop;
      setKept({ ...rows, start: Math.max(rows.start - REACH, 0) });
    },
    showLater: () => setKept({ ...rows, end: rows.end + REACH }),
  };
}
