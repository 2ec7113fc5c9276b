/** The verdict on two runs, and the changes behind it. */

import type { ComparisonData, Site } from "../data/document";
import { Swatch } from "../ui/bars";
import { duration, placeText, shortPath, times } from "../ui/format";
import { focusOn, Link } from "../ui/links";
import { cssColour, statePart } from "../ui/palette";
import { Name } from "../views/FindingCard";
import { Remarks } from "../views/Sidebar";
import { type Comparison, relative } from "./comparison";

const LISTED = 6;
const PARTS = { self: "in itself", total: "through what it calls" };

function WallTimes({ data }: { data: ComparisonData }) {
  if (!data.wall) return null;
  const [before, after] = data.wall;
  return (
    <section aria-label="Wall time">
      <h2>Wall time</h2>
      <p>
        {duration(before)} → {duration(after)} ({relative({ before, after })})
      </p>
      {data.states.length > 0 && <h3 class="small">Main thread</h3>}
      {data.states.map(([state, ...times]) => (
        <p key={state} class="share both">
          <Swatch colour={state} />
          <span>{statePart(state).label}</span> <span>{times.map(duration).join(" → ")}</span>
        </p>
      ))}
      {data.wallRemarks.map((remark) => (
        <p key={remark} class="small warning">
          {remark}
        </p>
      ))}
    </section>
  );
}

export function DiffSidebar({ comparison }: { comparison: Comparison }) {
  const { code, data } = comparison;
  const { overall } = data;
  const clear = data.highlights.flatMap(({ fn, part }) => {
    const row = comparison.changes.get(fn);
    return row ? [{ fn, part, row, change: row[part] }] : [];
  });
  const sites = (title: string, list: Site[] = []) => (
    <Remarks
      title={title}
      class=""
      texts={list.map(({ fn, reason, count, cost, stack }) => {
        const places = stack.map((at) => placeText(shortPath(code.functions[at.fn].path), at.line));
        const figures = `${times(count)}${cost ? `, cost about ${duration(cost)}` : ""}`;
        return `${code.functions[fn].name}: ${[reason, places[0]].filter(Boolean).join(" at ")}, ${figures}`;
      })}
    />
  );
  return (
    <>
      <section aria-label="Overall">
        <h2>Overall</h2>
        <div class="shares">
          <p class={`verdict ${overall.verdict}`}>
            <b>{data.verdict}</b>
          </p>
        </div>
        <p>
          {comparison.amount(overall.before)} → {comparison.amount(overall.after)}:{" "}
          {comparison.delta(overall)} ± {comparison.amount(overall.error)} ({relative(overall)})
        </p>
        {data.drift && <p class="small warning">{data.drift}</p>}
        {data.scale !== 1 && (
          <p class="muted small">The later run is scaled to the total of the earlier.</p>
        )}
      </section>
      <WallTimes data={data} />
      <section aria-label="Findings">
        <h2>Findings</h2>
        {clear.slice(0, LISTED).map(({ fn, part, row, change }) => (
          <Link key={fn} class="finding" to={focusOn(code.functions[fn], part === "self")}>
            <i style={{ background: cssColour(`${change.verdict}-strong`) }} />
            <span>
              <Name fn={code.functions[fn]} /> takes{" "}
              <b>
                {comparison.amount(Math.abs(change.after - change.before))}{" "}
                {change.verdict === "slower" ? "more" : "less"}
              </b>{" "}
              {PARTS[part]} ({relative(change, row)}).
            </span>
          </Link>
        ))}
        {!clear.length && (
          <p class="muted">No function changed by more than noise would explain.</p>
        )}
        {clear.length > LISTED && (
          <Link to={{ view: "functions" }}>and {clear.length - LISTED} more</Link>
        )}
      </section>
      {sites("New deopts", data.deopts?.new)}
      {sites("Vanished deopts", data.deopts?.vanished)}
      <Remarks
        title="Other deopts"
        class="muted"
        texts={data.deopts?.chance ? [`${data.deopts.chance}.`] : []}
      />
      <Remarks title="Warnings" class="warning" texts={data.warnings} />
    </>
  );
}
