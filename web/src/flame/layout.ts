/** Places the branches that are wide enough to see, row by row. */

import type { Branch } from "../analysis/branches";

export const ROW_HEIGHT = 20;
const NARROWEST = 2;

export interface Box {
  /** Null for the callees that are each too narrow to draw. */
  branch: Branch | null;
  x: number;
  width: number;
}

/** `zoomed` and those above it take the whole width. Stops after `limit` rows. */
export function layOut(zoomed: Branch, width: number, limit: number): Box[][] {
  const rows: Box[][] = [];
  for (let at: Branch | null = zoomed; at; at = at.parent) rows.push([{ branch: at, x: 0, width }]);
  rows.reverse();
  const scale = width / zoomed.weight;
  while (rows.length < limit) {
    const row: Box[] = [];
    for (const { branch, x: left } of rows[rows.length - 1]) {
      let x = left;
      let rest = 0;
      for (const child of branch?.children ?? []) {
        const childWidth = child.weight * scale;
        if (childWidth < NARROWEST) rest += childWidth;
        else {
          row.push({ branch: child, x, width: childWidth });
          x += childWidth;
        }
      }
      if (rest >= NARROWEST) row.push({ branch: null, x, width: rest });
    }
    if (!row.length) break;
    rows.push(row);
  }
  return rows;
}

export function boxAt(rows: Box[][], x: number, y: number): Box | undefined {
  return rows[Math.floor(y / ROW_HEIGHT)]?.find((box) => box.x <= x && x < box.x + box.width);
}
