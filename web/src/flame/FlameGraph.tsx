/** A flame graph on a canvas the size of the window, with pointer and keyboard control. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Branch } from "../analysis/branches";
import { Trails } from "../analysis/trails";
import { useRouter } from "../state/route";
import { useCanvas, useSize } from "../ui/canvas";
import { useKeys } from "../ui/keys";
import { selecting } from "../ui/links";
import { type Point, Tooltip } from "../ui/Tooltip";
import { drawRows, type Look } from "./draw";
import { GroupText } from "./GroupText";
import { type Box, boxAt, layOut, ROW_HEIGHT, wayInto } from "./layout";
import { runFinder, type Subject } from "./runs";
import { readZoom } from "./zoom";

// Rows are laid out this far at a time, as the reader scrolls.
const ROWS_AHEAD = 64;

interface Props {
  root: Branch;
  look: Look;
  describe(branch: Branch): ComponentChildren;
  /** Frames that only lead to it share a row, unless the reader spreads them. */
  subject: Subject;
}

export function FlameGraph({ root, look, describe, subject }: Props) {
  const { route, go } = useRouter();
  const { functions, matches } = look;
  const [scroller, size] = useSize<HTMLDivElement>();
  const [top, setTop] = useState(0);
  const [pointer, setPointer] = useState<Point | null>(null);
  const [cursor, setCursor] = useState<Branch | null>(null);

  const asked = useMemo(() => readZoom(root, route.zoom), [root, route.zoom.join()]);
  const zoom = useMemo(() => asked ?? { branch: root, from: null }, [root, asked]);
  useLayoutEffect(() => {
    if (!asked) go({ zoom: [] }, "replace");
  }, [asked]);
  const sought = useMemo(() => matches && new Trails(root, matches), [root, matches]);
  const found = useMemo(() => sought?.ends(), [sought]);
  const compact = !route.spread && !route.invert;
  const runAt = useMemo(
    () => (compact ? runFinder(root, functions, subject, matches) : null),
    [root, matches, compact, subject],
  );
  useLayoutEffect(() => setCursor(null), [zoom, matches]);

  const limit = (Math.floor((top + size.height) / ROW_HEIGHT / ROWS_AHEAD) + 2) * ROWS_AHEAD;
  const rows = useMemo(() => {
    const isSought = (branch: Branch) => !!sought?.through(branch);
    return layOut({ zoom, width: size.width, limit, runAt, isSought });
  }, [zoom, size.width, limit, runAt, sought]);
  const depth = rows.length < limit ? rows.length : root.shape.measures[0].tree.height + 1;
  const [zoomed] = rows[zoom.branch.depth];
  const canvas = useCanvas(
    size,
    (surface) => drawRows(surface, rows, top, { look, sought, zoomedRow: zoomed.row }),
    [rows, top, look],
  );

  const reveal = (row: number, rowsBelow: number) => {
    const element = scroller.current as HTMLDivElement;
    const y = row * ROW_HEIGHT;
    const room = element.clientHeight - rowsBelow * ROW_HEIGHT;
    if (y < element.scrollTop || y > element.scrollTop + room) {
      element.scrollTop = y - element.clientHeight / 4;
      setTop(element.scrollTop);
    }
  };
  // Zooming can open the drawer, which takes some of the height.
  useLayoutEffect(() => {
    if (!cursor) reveal(zoomed.row, 4);
  }, [zoom, size.height]);

  const atCursor = useMemo(
    () => (cursor ? rows.flat().find((box) => box.branches[0] === cursor) : undefined),
    [rows, cursor],
  );
  const current = atCursor ?? zoomed;
  const selectingIn = ({ kind, branches }: Box) =>
    kind === "frame" ? selecting(functions[branches[0].fn]) : {};
  const open = (box: Box) => go({ zoom: wayInto(box), ...selectingIn(box) });
  const move = (to: Box | undefined) => {
    if (!to) return;
    // Enter would otherwise press whichever button was clicked last.
    scroller.current?.focus({ preventScroll: true });
    setCursor(to.branches[0]);
    setPointer(null);
    reveal(to.row, 1);
    go(selectingIn(to), "replace");
  };
  const beside = (step: number) => rows[current.row][rows[current.row].indexOf(current) + step];
  const goToMatch = () => {
    const match = found?.next().value;
    if (match) go({ zoom: match.path, ...selecting(functions[match.fn]) });
  };
  useKeys({
    ArrowUp: () => move(current.above),
    ArrowDown: () => move(rows[current.row + 1]?.find((box) => box.above === current)),
    ArrowLeft: () => move(beside(-1)),
    ArrowRight: () => move(beside(1)),
    Enter: () => (current === zoomed ? goToMatch() : open(current)),
  });

  const under = (point: Point) => {
    const bounds = (canvas.current as HTMLCanvasElement).getBoundingClientRect();
    return boxAt(rows, point.x - bounds.left, point.y - bounds.top + top);
  };
  const hovered = pointer ? under(pointer) : undefined;
  const isCursorShown = atCursor?.kind !== "frame" || route.fn === cursor?.fn;
  const marked = hovered ?? (isCursorShown ? atCursor : undefined);
  return (
    <div
      class="flame"
      ref={scroller}
      tabIndex={-1}
      onScroll={(event) => setTop(event.currentTarget.scrollTop)}
    >
      <div style={{ height: `${Math.max((depth + 1) * ROW_HEIGHT, size.height)}px` }}>
        <canvas
          ref={canvas}
          aria-label={`Flame graph of ${functions[zoom.branch.fn]?.name ?? look.rootLabel}`}
          class={hovered ? "pointing" : undefined}
          onMouseMove={(event) => setPointer({ x: event.clientX, y: event.clientY })}
          onMouseLeave={() => setPointer(null)}
          onClick={(event) => {
            const box = under({ x: event.clientX, y: event.clientY });
            setCursor(null);
            // The second click of a double one would land on whatever the first moved there.
            if (box && event.detail < 2) open(box);
          }}
        />
        {marked && <Outline box={marked} />}
      </div>
      {pointer && hovered && (
        <Tooltip at={pointer}>
          {hovered.kind === "frame" ? (
            describe(hovered.branches[0])
          ) : (
            <GroupText box={hovered} look={look} goal={subject.name} />
          )}
        </Tooltip>
      )}
    </div>
  );
}

function Outline({ box }: { box: Box }) {
  const style = {
    left: `${box.x}px`,
    top: `${box.row * ROW_HEIGHT}px`,
    width: `${box.width - 1}px`,
    height: `${ROW_HEIGHT - 1}px`,
  };
  return <div class="outline" style={style} />;
}
