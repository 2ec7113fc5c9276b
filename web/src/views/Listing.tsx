/** Rows of source with their time, tiers and deopts. */

import { Fragment } from "preact";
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
import { CARET_LEAD, InliningStack } from "./DeoptDetails";
import { highlight, indentTo } from "./highlight";
import { useRowsAround } from "./rowsAround";

interface Props {
  file: number;
  source: Source;
  rows: RowTotals;
  /** By row, with the runtime's work for it. */
  heat: Float64Array;
  target: number;
  /** The rows that hold the text of the search. */
  hits: ReadonlySet<number>;
}

interface Mark {
  cost: SiteCost;
  column: number;
  /** 0 for the check that failed, and more for the calls into which it was inlined. */
  depth: number;
}

export function Listing({ file, source, rows, heat, target, hits }: Props) {
  const { go } = useRouter();
  const { code, slice, amount, share } = useSession();
  const { box, start, end, showEarlier, showLater } = useRowsAround(target, source.line.length);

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
        <button type="button" class="more" onClick={showEarlier}>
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
                <td class={hits.has(row) ? "code match" : "code"}>{highlight(source.text[row])}</td>
              </tr>
              {marks.get(row)?.map((mark) => (
                <tr key={`${mark.cost.id} ${mark.depth}`} class="note">
                  <td colSpan={4} />
                  <td>
                    <div class="code caret">
                      {indentTo(source.text[row], mark.column - source.column[row])}▲
                    </div>
                    <DeoptNote
                      {...mark}
                      isFar={mark.column - source.column[row] > 2 * CARET_LEAD}
                    />
                  </td>
                </tr>
              ))}
            </Fragment>
          ))}
        </tbody>
      </table>
      {end < source.line.length && (
        <button type="button" class="more" onClick={showLater}>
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

/** One whose caret is far to the right repeats the text around it. */
function DeoptNote({ cost: { id, site, count, cost }, depth, isFar }: Mark & { isFar: boolean }) {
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
      {!depth && <p class="explanation">{site.explanation}</p>}
      {(isFar || site.stack.length > 1) && <InliningStack site={site} withSource={isFar} />}
    </div>
  );
}
