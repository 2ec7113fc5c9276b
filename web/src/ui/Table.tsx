/** A table of functions that sorts by any column, and grows as it is scrolled. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Fn } from "../data/code";
import { useRouter } from "../state/route";
import { useKeys } from "./keys";
import { selecting } from "./links";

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
  functions: Fn[];
  rows: Row[];
  /** The first gives the default order. */
  columns: Column<Row>[];
}

export function Table<Row extends { fn: number }>({ functions, rows, columns }: Props<Row>) {
  const { route, go } = useRouter();
  const reversed = route.sort.startsWith("-");
  const sortBy = columns.find(({ key }) => key === route.sort.replace("-", "")) ?? columns[0];
  const sorted = useMemo(() => {
    const keyed = rows.map((row) => ({ row, key: sortBy.order(row) }));
    keyed.sort((a, b) => compare(a.key, b.key));
    return (reversed ? keyed.reverse() : keyed).map(({ row }) => row);
  }, [rows, route.sort]);

  const [room, setRoom] = useState(PAGE);
  const selected = sorted.findIndex((row) => row.fn === route.fn);
  const shown = sorted.slice(0, selected < 10 * PAGE ? Math.max(room, selected + 2) : room);
  const step = (by: number) => {
    const next = sorted[selected + by];
    if (next) go(selecting(functions[next.fn]), "replace");
  };
  useKeys({ ArrowDown: () => step(1), ArrowUp: () => step(-1) });
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    box.current?.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }, [route.fn]);

  const textual = typeof (rows[0] && sortBy.order(rows[0])) === "string";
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
              <th key={key} class={kind} aria-sort={key === sortBy.key ? direction : undefined}>
                <button
                  type="button"
                  title={hint}
                  onClick={() => go({ sort: key === sortBy.key && !reversed ? `-${key}` : key })}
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
              key={row.fn}
              class={row.fn === route.fn ? "selected" : undefined}
              onClick={() => go(selecting(functions[row.fn]))}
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
      {!rows.length && <p class="empty">No function matches.</p>}
    </div>
  );
}

const collator = new Intl.Collator("en");

function compare(a: number | string, b: number | string): number {
  return typeof a === "string" ? collator.compare(a, String(b)) : Number(b) - a || 0;
}
