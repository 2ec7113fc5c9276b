/** The verdict on two runs, and the changes behind it. */

import type { ComparisonData, FunctionChange, Site } from "../data/document";
import { Swatch } from "../ui/bars";
import { duration, percent, placeText, shortPath, times } from "../ui/format";
import { focusOn, Link } from "../ui/links";
import { cssColour, statePart } from "../ui/palette";
import { Name } from "../views/FindingCard";
import { Remarks } from "../views/Sidebar";
import { type Comparison, relative } from "./comparison";

// Of each part.
const LISTED = 5;
const PARTS = { self: "in itself", total: "through what it calls" };

type Part = keyof typeof PARTS;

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

function Overall({ comparison }: { comparison: Comparison }) {
  const { data } = comparison;
  const { overall } = data;
  return (
    <section aria-label="Overall">
      <h2>Overall</h2>
      <div class="shares">
        <p class={`verdict ${overall.verdict}`}>
          <b>{data.verdict}</b>
        </p>
      </div>
      {data.inShares ? (
        <p>
          {data.found.map((each) => comparison.amount(each)).join(" → ")}. The later run is
          multiplied by {data.scale.toPrecision(3)}.
        </p>
      ) : (
        <p>
          {comparison.amount(overall.before)} → {comparison.amount(overall.after)}:{" "}
          {comparison.delta(overall)} ± {comparison.amount(overall.error)} ({relative(overall)})
          {data.windows && `, ${data.windows.basis}`}
        </p>
      )}
      {data.drift && <p class="small warning">{data.drift}</p>}
      {data.windows?.remarks.map((remark) => (
        <p key={remark} class="muted small">
          {remark}
        </p>
      ))}
    </section>
  );
}

function Highlight(props: { comparison: Comparison; row: FunctionChange; part: Part }) {
  const { comparison, row, part } = props;
  const { functions } = comparison.code;
  const change = row[part];
  return (
    <Link class="finding" to={focusOn(functions[row.fn], part === "self")}>
      <i style={{ background: cssColour(`${change.verdict}-strong`) }} />
      <span>
        <Name fn={functions[row.fn]} /> takes{" "}
        <b>
          {comparison.amount(Math.abs(change.after - change.before))}{" "}
          {change.verdict === "slower" ? "more" : "less"}
        </b>{" "}
        {PARTS[part]} ({relative(change, row)})
        {row.under !== null && (
          <>
            , under <Name fn={functions[row.under]} />
          </>
        )}
        .{row.unsure > 0 && <span class="warning"> {percent(row.unsure, 1)} unsure.</span>}
      </span>
    </Link>
  );
}

export function DiffSidebar({ comparison }: { comparison: Comparison }) {
  const { code, data } = comparison;
  const listed = (["self", "total"] as const).flatMap((part) =>
    data.highlights.filter((each) => each.part === part).slice(0, LISTED),
  );
  const more = data.highlights.length - listed.length;
  const sites = (title: string, list: Site[] = []) => (
    <Remarks
      title={title}
      class=""
      texts={list.map(({ fn, reason, count, cost, stack, loop }) => {
        const places = stack.map((at) => placeText(shortPath(code.functions[at.fn].path), at.line));
        const cause = [reason, places[0]].filter(Boolean).join(" at ");
        const figures = [
          times(count),
          cost && `cost about ${duration(cost)}`,
          loop && "deopt loop",
        ];
        const { name } = code.functions[stack[0]?.fn ?? fn];
        return `${name}: ${[cause, ...figures].filter(Boolean).join(", ")}`;
      })}
    />
  );
  return (
    <>
      <Overall comparison={comparison} />
      <WallTimes data={data} />
      <section aria-label="Findings">
        <h2>Findings</h2>
        {listed.map(({ fn, part }) => {
          const row = comparison.changes.get(fn);
          return row && <Highlight key={fn} comparison={comparison} row={row} part={part} />;
        })}
        {!listed.length && (
          <p class="muted">No function changed by more than noise would explain.</p>
        )}
        {more > 0 && <Link to={{ view: "functions" }}>and {more} more</Link>}
      </section>
      {sites("New deopts", data.deopts?.new)}
      {sites("Vanished deopts", data.deopts?.vanished)}
      <Remarks
        title="Other deopts"
        class="muted"
        texts={data.deopts?.chance ? [`${data.deopts.chance}.`] : []}
      />
      <Remarks
        title="Windows"
        class="muted"
        texts={data.windows?.extents.map((text, side) => `${data.names[side]}: ${text}`) ?? []}
      />
      <Remarks title="Warnings" class="warning" texts={data.warnings} />
    </>
  );
}
