/** A table that sorts by any column, and grows as it is scrolled. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Route, useRouter } from "../state/route";
import { useKeys } from "./keys";

const PAGE = 100;

export interface Column<Row> {
  key: string;
  title: string;
  hint?: string;
  class?: string;
  /** Numbers sort from the greatest, text from A. */
  order(row: Row): number | string;
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  rows: Row[];
  /** The first gives the default order, unless the rows are `presorted`. */
  columns: Column<Row>[];
  presorted?: boolean;
  idOf(row: Row): number;
  /** The id of the selected row. */
  selected: number | null;
  choosing(row: Row): Partial<Route>;
  empty: string;
}

export function Table<Row>(props: Props<Row>) {
  const { rows, columns, idOf, choosing } = props;
  const { route, go } = useRouter();
  const reversed = route.sort.startsWith("-");
  const asked = columns.find(({ key }) => key === route.sort.replace("-", ""));
  const sortBy = asked ?? (props.presorted ? undefined : columns[0]);
  const sorted = useMemo(() => {
    if (!sortBy) return rows;
    const keyed = rows.map((row) => ({ row, key: sortBy.order(row) }));
    keyed.sort((a, b) => compare(a.key, b.key));
    return (reversed ? keyed.reverse() : keyed).map(({ row }) => row);
  }, [rows, route.sort]);

  const [room, setRoom] = useState(PAGE);
  const selected = sorted.findIndex((row) => idOf(row) === props.selected);
  const shown = sorted.slice(0, selected < 10 * PAGE ? Math.max(room, selected + 2) : room);
  const step = (by: number) => {
    const next = sorted[selected + by];
    if (next) go(choosing(next), "replace");
  };
  useKeys({
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    Enter: () => route.search && step(1),
  });
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    box.current?.scrollTo(0, 0);
    setRoom(PAGE);
  }, [route.sort, route.search]);
  useLayoutEffect(() => {
    box.current?.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }, [props.selected]);

  const textual = typeof (rows[0] && sortBy?.order(rows[0])) === "string";
  const direction = reversed === textual ? "descending" : "ascending";
  return (
    <div
      class="scroll"
      ref={box}
      onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
        if (scrollTop + 2 * clientHeight > scrollHeight) setRoom(shown.length + PAGE);
      }}
    >
      <table class="functions">
        <thead>
          <tr>
            {columns.map(({ key, title, hint, class: kind }) => (
              <th key={key} class={kind} aria-sort={key === sortBy?.key ? direction : undefined}>
                <button
                  type="button"
                  title={hint}
                  onClick={() => go({ sort: key === sortBy?.key && !reversed ? `-${key}` : key })}
                >
                  {title}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr
              key={idOf(row)}
              class={idOf(row) === props.selected ? "selected" : undefined}
              onClick={({ target }) => (target as Element).closest("a") || go(choosing(row))}
            >
              {columns.map((column) => (
                <td key={column.key} class={column.class}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {!rows.length && <p class="empty">{props.empty}</p>}
    </div>
  );
}

const collator = new Intl.Collator("en");

function compare(a: number | string, b: number | string): number {
  return typeof a === "string" ? collator.compare(a, String(b)) : Number(b) - a || 0;
}
