import type { ComponentChildren } from "preact";

const GAP = 14;

export interface Point {
  x: number;
  y: number;
}

/** Opens from a point of the window towards the side that has room. */
export function Tooltip({ at, children }: { at: Point; children: ComponentChildren }) {
  const across =
    at.x < innerWidth - 420 ? { left: at.x + GAP } : { right: innerWidth - at.x + GAP };
  const down =
    at.y < innerHeight - 220 ? { top: at.y + GAP } : { bottom: innerHeight - at.y + GAP };
  const sides = Object.entries({ ...across, ...down }).map(([side, gap]) => [side, `${gap}px`]);
  return (
    <div class="tooltip" role="tooltip" style={Object.fromEntries(sides)}>
      {children}
    </div>
  );
}
