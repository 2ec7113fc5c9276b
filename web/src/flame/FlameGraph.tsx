/** A flame graph on a canvas the size of the window, with pointer and keyboard control. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Branch } from "../analysis/branches";
import { useRouter } from "../state/route";
import { useCanvas, useSize } from "../ui/canvas";
import { useKeys } from "../ui/keys";
import { selecting } from "../ui/links";
import { type Point, Tooltip } from "../ui/Tooltip";
import { drawRows, type Look } from "./draw";
import { type Box, boxAt, layOut, ROW_HEIGHT } from "./layout";

// Rows are laid out this far at a time, as the reader scrolls.
const ROWS_AHEAD = 64;

interface Props {
  root: Branch;
  look: Look;
  describe(branch: Branch): ComponentChildren;
}

export function FlameGraph({ root, look, describe }: Props) {
  const { route, go } = useRouter();
  const [scroller, size] = useSize<HTMLDivElement>();
  const [top, setTop] = useState(0);
  const [pointer, setPointer] = useState<Point | null>(null);
  const [cursor, setCursor] = useState<Branch | null>(null);

  const zoomed = root.descend(route.zoom);
  const limit = (Math.floor((top + size.height) / ROW_HEIGHT / ROWS_AHEAD) + 2) * ROWS_AHEAD;
  const rows = useMemo(() => layOut(zoomed, size.width, limit), [zoomed, size.width, limit]);
  const depth = rows.length < limit ? rows.length : root.shape.measures[0].tree.height + 1;
  const canvas = useCanvas(size, (surface) => drawRows(surface, rows, top, zoomed, look), [
    rows,
    top,
    look,
  ]);

  const reveal = (row: number, rowsBelow: number) => {
    const element = scroller.current as HTMLDivElement;
    const y = row * ROW_HEIGHT;
    const room = element.clientHeight - rowsBelow * ROW_HEIGHT;
    if (y < element.scrollTop || y > element.scrollTop + room) {
      element.scrollTop = y - element.clientHeight / 4;
      setTop(element.scrollTop);
    }
  };
  useLayoutEffect(() => reveal(zoomed.depth, 4), [zoomed, size.height > 0]);

  const boxOf = (branch: Branch | null) =>
    branch ? rows[branch.depth]?.find((box) => box.branch === branch) : undefined;
  const current = boxOf(cursor)?.branch ?? zoomed;
  const zoomTo = (branch: Branch) =>
    go({ zoom: branch.path, ...selecting(look.functions[branch.fn]) });
  const move = (to: Branch | null | undefined) => {
    if (!to || !boxOf(to)) return;
    setCursor(to);
    setPointer(null);
    reveal(to.depth, 1);
    go(selecting(look.functions[to.fn]), "replace");
  };
  const beside = (step: number) => {
    const row = rows[current.depth].flatMap((box) => box.branch ?? []);
    return row[row.indexOf(current) + step];
  };
  useKeys({
    ArrowUp: () => move(current.parent),
    ArrowDown: () => move(current.children[0]),
    ArrowLeft: () => move(beside(-1)),
    ArrowRight: () => move(beside(1)),
    ...(current !== zoomed && { Enter: () => zoomTo(current) }),
  });

  const under = (point: Point) => {
    const bounds = (canvas.current as HTMLCanvasElement).getBoundingClientRect();
    return boxAt(rows, point.x - bounds.left, point.y - bounds.top + top);
  };
  const hovered = pointer ? under(pointer) : undefined;
  const marked = hovered ?? boxOf(route.fn === cursor?.fn ? cursor : null);
  return (
    <div class="flame" ref={scroller} onScroll={(event) => setTop(event.currentTarget.scrollTop)}>
      <div style={{ height: `${Math.max((depth + 1) * ROW_HEIGHT, size.height)}px` }}>
        <canvas
          ref={canvas}
          aria-label={`Flame graph of ${look.functions[zoomed.fn]?.name ?? look.rootLabel}`}
          class={hovered?.branch ? "pointing" : undefined}
          onMouseMove={(event) => setPointer({ x: event.clientX, y: event.clientY })}
          onMouseLeave={() => setPointer(null)}
          onClick={(event) => {
            const branch = under({ x: event.clientX, y: event.clientY })?.branch;
            setCursor(null);
            // The second click of a double one would land on whatever the first moved there.
            if (branch && event.detail < 2) zoomTo(branch);
          }}
        />
        {marked?.branch && <Outline box={marked} depth={marked.branch.depth} />}
      </div>
      {pointer && hovered && (
        <Tooltip at={pointer}>
          {hovered.branch ? describe(hovered.branch) : "Frames too narrow to draw: zoom in."}
        </Tooltip>
      )}
    </div>
  );
}

function Outline({ box, depth }: { box: Box; depth: number }) {
  const style = {
    left: `${box.x}px`,
    top: `${depth * ROW_HEIGHT}px`,
    width: `${box.width - 1}px`,
    height: `${ROW_HEIGHT - 1}px`,
  };
  return <div class="outline" style={style} />;
}
