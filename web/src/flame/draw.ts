/** Paints the rows of a flame graph that are in view. */

import type { Branch } from "../analysis/branches";
import type { Trails } from "../analysis/trails";
import { sum } from "../analysis/weights";
import { type Fn, isMarker } from "../data/code";
import { cached } from "../data/recording";
import type { Surface } from "../ui/canvas";
import { integer, label } from "../ui/format";
import type { Part } from "../ui/palette";
import { type Box, ROW_HEIGHT, weightOf } from "./layout";
import { rowsOf } from "./runs";

const HEIGHT = ROW_HEIGHT - 1;
const PADDING = 4;
const NARROWEST_LABEL = 24;
// In less, the name matters more, and the stripe still says async.
const ROOM_FOR_PREFIX = 120;
const TOOTH = 5;
const STRIPE = 3;
const NARROWEST_STRIPE = 4;

export interface Look {
  functions: Fn[];
  rootLabel: string;
  /** The colours of a box, from left to right. */
  fill(branch: Branch): Pick<Part, "colour" | "weight">[];
  figure(branch: Branch): string;
  matches: boolean[] | null;
  /** The functions that get the sign of a deopt. */
  flagged: ReadonlySet<number>;
  selected: number | null;
}

interface Rect {
  x: number;
  y: number;
  width: number;
}

interface Scene {
  look: Look;
  /** To the matches of the search. */
  sought: Trails | null;
  zoomedRow: number;
}

export function drawRows(surface: Surface, rows: Box[][], top: number, scene: Scene) {
  const { look, sought, zoomedRow } = scene;
  surface.context.textBaseline = "middle";
  const end = Math.min(rows.length, Math.ceil((top + surface.height) / ROW_HEIGHT));
  for (const box of rows.slice(Math.max(Math.floor(top / ROW_HEIGHT), 0), end).flat()) {
    const { kind, branches, row } = box;
    const [first] = branches;
    const x = Math.round(box.x);
    const rect = { x, y: row * ROW_HEIGHT - top, width: Math.round(box.x + box.width) - x - 1 };
    const faded = sought ? !sought.wanted[first.fn] : row < zoomedRow;
    if (kind === "frame") drawBox(surface, rect, first, look, faded || !first.parent);
    else if (kind === "run") drawRun(surface, rect, branches, look);
    else drawRest(surface, rect, branches);
    if (sought) drawSearch(surface, rect, kind === "rest" ? branches : [first], sought);
  }
}

/** Rings a match, and underlines the part of any other box that leads to one. */
function drawSearch({ context, css }: Surface, rect: Rect, branches: Branch[], sought: Trails) {
  const { x, y, width } = rect;
  const part = sum(branches.map((each) => sought.through(each))) / weightOf(branches);
  if (!part) return;
  context.fillStyle = context.strokeStyle = css("match");
  if (branches.every((each) => sought.wanted[each.fn]) || width <= NARROWEST_STRIPE) {
    context.lineWidth = 2;
    context.strokeRect(x + 1, y + 1, Math.max(width - 2, 0), HEIGHT - 2);
  } else context.fillRect(x, y + HEIGHT - STRIPE, Math.max(width * part, NARROWEST_STRIPE), STRIPE);
}

function drawRest(surface: Surface, rect: Rect, branches: Branch[]) {
  surface.context.fillStyle = surface.css("faded");
  surface.context.fillRect(rect.x, rect.y, rect.width, HEIGHT);
  drawGroupLabel(surface, rect, `${integer(branches.length)} more`, () => "");
}

function drawRun(surface: Surface, rect: Rect, frames: Branch[], look: Look) {
  const { context, css } = surface;
  const { x, y, width } = rect;
  const [head] = frames;
  context.fillStyle = css("faded");
  context.fillRect(x, y, width, HEIGHT);
  context.fillStyle = css("line");
  for (const offset of [0, 2, HEIGHT - 3, HEIGHT - 1]) context.fillRect(x, y + offset, width, 1);
  const unsure = frames.reduce((most, { facts }) => Math.max(most, facts.unsure), 0);
  context.fillStyle = hatching(surface);
  context.fillRect(x, y, (width * unsure) / head.weight, HEIGHT);
  const text = `${label(look.functions[head.fn])} … ${rowsOf(frames)} rows`;
  drawGroupLabel(surface, rect, text, () => look.figure(head));
}

function drawGroupLabel(surface: Surface, rect: Rect, text: string, figure: () => string) {
  if (rect.width < NARROWEST_LABEL) return;
  surface.context.fillStyle = surface.css("muted");
  surface.context.font = `12px ${surface.css("sans")}`;
  const inner = { ...rect, x: rect.x + PADDING, width: rect.width - 2 * PADDING };
  drawLabel(surface, inner, text, figure);
}

function drawBox(surface: Surface, rect: Rect, branch: Branch, look: Look, faded: boolean) {
  const { context, css } = surface;
  const { x, y, width } = rect;
  const fn: Fn | undefined = look.functions[branch.fn];
  const truncated = !!fn && isMarker(fn, "(truncated)");
  const inlined = branch.facts.inlined > branch.weight / 2;
  const plain = faded ? "faded" : truncated && "truncated";
  let left = x;
  for (const { colour, weight } of plain
    ? [{ colour: plain, weight: branch.weight }]
    : look.fill(branch)) {
    const partWidth = (width * weight) / branch.weight;
    context.fillStyle = css(colour);
    context.fillRect(left, y, partWidth, HEIGHT);
    left += partWidth;
  }
  if (inlined && width > 4) {
    context.strokeStyle = css(faded ? "muted" : "ink");
    context.lineWidth = 1;
    context.setLineDash([3, 2]);
    context.strokeRect(x + 0.5, y + 0.5, width - 1, HEIGHT - 1);
    context.setLineDash([]);
  }
  if (branch.facts.unsure) {
    context.fillStyle = hatching(surface);
    context.fillRect(x, y, (width * branch.facts.unsure) / branch.weight, HEIGHT);
  }
  if (branch.facts.awaits) {
    const marked = (width * branch.facts.awaits) / branch.weight;
    context.fillStyle = css(faded ? "muted" : "async");
    context.fillRect(x, y + HEIGHT - STRIPE, marked, STRIPE);
  }
  if (truncated) tearTop(surface, rect);
  if (branch.fn === look.selected) {
    context.strokeStyle = css("text");
    context.lineWidth = 1.5;
    context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 1.5, 0), HEIGHT - 1.5);
  }
  if (width < NARROWEST_LABEL) return;

  const flagged = look.flagged.has(branch.fn);
  if (flagged) drawDeoptSign(surface, x + PADDING + 4, y + HEIGHT / 2);
  const indent = PADDING + (flagged ? 12 : 0);
  context.fillStyle = css(faded ? "muted" : truncated ? "truncated-ink" : "ink");
  context.font = `${inlined ? "italic " : ""}12px ${css("sans")}`;
  const prefix =
    branch.facts.awaits > branch.weight / 2 && width >= ROOM_FOR_PREFIX ? "async " : "";
  const text = fn ? prefix + label(fn) : look.rootLabel;
  drawLabel(surface, { x: x + indent, y, width: width - indent - PADDING }, text, () =>
    look.figure(branch),
  );
}

function drawLabel(
  { context }: Surface,
  { x, y, width }: Rect,
  name: string,
  figure: () => string,
) {
  const middle = y + HEIGHT / 2 + 0.5;
  // No letter is narrower than 3 pixels, and a name can be a megabyte long.
  let length = Math.min(name.length, Math.floor(width / 3));
  let text = length < name.length ? `${name.slice(0, length)}…` : name;
  let used = context.measureText(text).width;
  while (used > width) {
    length = Math.min(length - 1, Math.floor((length * width) / used));
    if (length < 2) return;
    text = `${name.slice(0, length)}…`;
    used = context.measureText(text).width;
  }
  context.fillText(text, x, middle);
  if (width - used > 64) {
    context.globalAlpha = 0.7;
    context.textAlign = "right";
    context.fillText(figure(), x + width, middle);
    context.textAlign = "left";
    context.globalAlpha = 1;
  }
}

function drawDeoptSign({ context, css }: Surface, x: number, y: number): void {
  context.beginPath();
  context.moveTo(x - 4.5, y - 4);
  context.lineTo(x + 4.5, y - 4);
  context.lineTo(x, y + 4.5);
  context.closePath();
  context.lineWidth = 2;
  context.strokeStyle = css("deopt-edge");
  context.stroke();
  context.fillStyle = css("deopt");
  context.fill();
}

function tearTop({ context, css }: Surface, { x, y, width }: Rect): void {
  context.beginPath();
  context.moveTo(x, y);
  for (let tooth = 1; tooth * TOOTH <= width; tooth++) {
    context.lineTo(x + tooth * TOOTH, y + (tooth % 2) * 4);
  }
  context.lineTo(x + width, y);
  context.fillStyle = css("page");
  context.fill();
}

const patterns = new Map<string, CanvasPattern>();

function hatching(surface: Surface): CanvasPattern {
  return cached(patterns, surface.css("hatch"), () => newHatching(surface));
}

function newHatching({ context, css }: Surface): CanvasPattern {
  const tile = new OffscreenCanvas(12, 12);
  const pen = tile.getContext("2d") as OffscreenCanvasRenderingContext2D;
  pen.strokeStyle = css("hatch");
  pen.lineWidth = 3;
  pen.stroke(new Path2D("M-6 6 6-6M0 12 12 0M6 18 18 6"));
  const pattern = context.createPattern(tile, "repeat") as CanvasPattern;
  pattern.setTransform(new DOMMatrix().scale(0.6));
  return pattern;
}
