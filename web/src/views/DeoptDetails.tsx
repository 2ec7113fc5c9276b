/** One deopt site: why it happened, where, and what it did to its function. */

import type { SiteCost } from "../analysis/slice";
import type { Place, Site } from "../data/document";
import { useSession } from "../state/session";
import { TierHistory } from "../timeline/TierHistory";
import { counted, duration, label, moment, placeText, shortPath } from "../ui/format";
import { Link, sourceOf } from "../ui/links";
import { highlight, indentTo } from "./highlight";

// The most characters before a caret, so that it is in sight in a narrow window too.
export const CARET_LEAD = 32;

export function DeoptDetails({
  cost: { id, site, count, first, last, slower, compiling, cost },
}: {
  cost: SiteCost;
}) {
  const { code, share, slice } = useSession();
  const fn = code.functions[site.fn];
  return (
    <article aria-label="Deopt">
      <h2>
        <bdi>{label(fn)}</bdi>: {site.reason}
      </h2>
      <p class="muted">
        {count ? counted(count, `${site.kind} deopt`) : `An earlier ${site.kind} deopt`}
        {site.tiers.length > 0 && ` from ${site.tiers.join(" and ")}`}
        {first < last ? `, between ${moment(first)} and ${moment(last)}` : `, at ${moment(last)}`}
        {site.routine && " · routine"}
        {site.loop && " · a loop: it is optimized again, and fails again"}
      </p>
      <p>{site.explanation}</p>
      {site.stack.length > 0 && (
        <h3>{site.kind === "eager" ? "The check that failed" : "Where"}</h3>
      )}
      <InliningStack site={site} withSource />
      <h3>Cost</h3>
      {cost ? (
        <p>
          About <b>{duration(cost)}</b> ({share(cost)}): {duration(slower)} in slower tiers, and{" "}
          {duration(compiling)} compiling again.
        </p>
      ) : (
        <p>
          {cost !== null
            ? "Too small to be sampled."
            : slice.series.unit === "count"
              ? "There are no timed samples to estimate it from."
              : `It is CPU time, and the chosen metric is ${slice.series.whole}.`}
        </p>
      )}
      <h3>Tier history of {label(fn)}</h3>
      <TierHistory fn={fn} site={id} since={first} />
    </article>
  );
}

export function InliningStack({ site, withSource }: { site: Site; withSource?: boolean }) {
  const { code } = useSession();
  return (
    <ol class="inlining">
      {site.stack.map((place, depth) => {
        const fn = code.functions[place.fn];
        return (
          <li key={depth}>
            <span class="muted">{depth ? "inlined into" : "in"}</span>{" "}
            <bdi class="name">{fn.name}</bdi>{" "}
            {fn.path && (
              <Link to={sourceOf(fn, place.line, place.column)}>
                {placeText(shortPath(fn.path), place.line, place.column)}
              </Link>
            )}
            {withSource && <Snippet place={place} />}
          </li>
        );
      })}
    </ol>
  );
}

function Snippet({ place }: { place: Place }) {
  const { recording, code } = useSession();
  const source = recording.source(code.functions[place.fn].file);
  const row = source.rowAt(place.line, place.column);
  const whole = source.text[row] ?? "";
  if (!whole.trim()) return null;
  const offset = Math.max(place.column - source.column[row], 0);
  const lead = [...whole.slice(0, offset).trimStart()];
  const before = (lead.length > CARET_LEAD ? ["…", ...lead.slice(-CARET_LEAD)] : lead).join("");
  const text = (before + whole.slice(offset)).trimStart();
  return (
    <pre class="code">
      {highlight(text)}
      {place.column > 0 && <div class="caret">{indentTo(text, before.length)}▲</div>}
    </pre>
  );
}
