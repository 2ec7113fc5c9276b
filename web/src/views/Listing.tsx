/** Rows of source with their time, tiers and deopts. */

import { Fragment } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { RowTotals } from "../analysis/lines";
import type { SiteCost } from "../analysis/slice";
import { cached } from "../data/recording";
import type { Source } from "../data/source";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { meter, SplitBar } from "../ui/bars";
import { duration, times } from "../ui/format";
import { Link } from "../ui/links";
import { tierParts } from "../ui/palette";
import { InliningStack } from "./DeoptDetails";
import { highlight, indentTo } from "./highlight";

// This many rows are shown on each side of the target, and as many more on request.
const REACH = 300;

interface Props {
  file: number;
  source: Source;
  rows: RowTotals;
  /** By row, with the runtime's work for it. */
  heat: Float64Array;
  target: number;
}

interface Mark {
  cost: SiteCost;
  column: number;
  /** 0 for the check that failed, and more for the calls into which it was inlined. */
  depth: number;
}

export function Listing({ file, source, rows, heat, target }: Props) {
  const { go } = useRouter();
  const { code, slice, amount, share } = useSession();
  const [more, setMore] = useState({ target, before: 1, after: 1 });
  const pages = more.target === target ? more : { target, before: 1, after: 1 };
  const start = Math.max(target - pages.before * REACH, 0);
  const end = Math.min(target + pages.after * REACH, source.line.length);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    box.current?.querySelector(".selected")?.scrollIntoView({ block: "center" });
  }, [target]);

  const marks = new Map<number, Mark[]>();
  for (const cost of slice.sites.filter(({ site }) => !site.routine)) {
    cost.site.stack.forEach(({ fn, line, column }, depth) => {
      if (code.functions[fn].file !== file) return;
      cached(marks, source.rowAt(line, column), () => []).push({ cost, column, depth });
    });
  }
  const hottest = heat.reduce((a, b) => Math.max(a, b), 0);
  const widest = rows.total.reduce((a, b) => Math.max(a, b), 0);
  const figure = (weight: number) =>
    weight > 0 && (
      <span class="meter" style={meter(weight, widest)} title={share(weight)}>
        {amount(weight)}
      </span>
    );
  const shown = Array.from({ length: Math.max(end - start, 0) }, (_, index) => start + index);
  return (
    <div class="scroll" ref={box}>
      {start > 0 && (
        <button
          type="button"
          class="more"
          onClick={() => setMore({ ...pages, before: pages.before + 1 })}
        >
          Show earlier lines
        </button>
      )}
      <table class="listing">
        <thead>
          <tr>
            <th title="In the line and all that it calls">Total</th>
            <th title="In the line itself">Self</th>
            <th title="Self time by tier">Tiers</th>
            <th>Line</th>
            <th />
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <Fragment key={row}>
              <tr
                class={rowClass(source, row, target)}
                style={{ "--heat": heat[row] / (hottest || 1) }}
              >
                <td>{figure(rows.total[row])}</td>
                <td>{figure(rows.self[row])}</td>
                <td>
                  <SplitBar parts={tierParts(code, rows.tiers.get(row) ?? [])} />
                </td>
                <th>
                  <button
                    type="button"
                    onClick={() => {
                      const place = { line: source.line[row], column: source.column[row] };
                      go({ file, ...place, fn: rows.fn.get(row) ?? null });
                    }}
                  >
                    {source.line[row]}
                    {source.column[row] > 1 && `:${source.column[row]}`}
                  </button>
                </th>
                <td class="code">{highlight(source.text[row])}</td>
              </tr>
              {marks.get(row)?.map((mark) => (
                <tr key={`${mark.cost.id} ${mark.depth}`} class="note">
                  <td colSpan={4} />
                  <td>
                    <div class="code caret">
                      {indentTo(source.text[row], mark.column - source.column[row])}▲
                    </div>
                    <DeoptNote {...mark} />
                  </td>
                </tr>
              ))}
            </Fragment>
          ))}
        </tbody>
      </table>
      {end < source.line.length && (
        <button
          type="button"
          class="more"
          onClick={() => setMore({ ...pages, after: pages.after + 1 })}
        >
          Show later lines
        </button>
      )}
    </div>
  );
}

function rowClass(source: Source, row: number, target: number): string {
  const afterGap = source.line[row] - source.line[row - 1] > 1;
  return `${row === target ? "selected" : ""} ${afterGap ? "gap" : ""}`;
}

function DeoptNote({ cost: { id, site, count, cost }, depth }: Mark) {
  return (
    <div class="deopt-note">
      <p>
        <Link to={{ view: "deopts", site: id, routine: !site.notable, search: "" }}>
          <b>
            {depth ? "Deopt in a call inlined here" : "Deopt"}: {site.reason}
          </b>
        </Link>{" "}
        <span class="muted">
          {times(count)}
          {!!cost && `, cost about ${duration(cost)}`}
        </span>
      </p>
      {!depth && <p>{site.explanation}</p>}
      {site.stack.length > 1 && <InliningStack site={site} />}
    </div>
  );
}
