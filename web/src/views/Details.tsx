/** The drawer for the selected function: its figures, hottest lines, callers and callees. */

import { useMemo } from "preact/hooks";
import { calleesOf, callersOf } from "../analysis/functions";
import { rowTotals } from "../analysis/lines";
import { ranked, type Weights } from "../analysis/weights";
import type { Fn } from "../data/code";
import { useSession } from "../state/session";
import { Legend, meter, withShares } from "../ui/bars";
import { counted, percent, placeText } from "../ui/format";
import { FunctionName, focusOn, Link, sourceOf } from "../ui/links";
import { tierParts } from "../ui/palette";

const LISTED = 50;

export function Details({ fn }: { fn: Fn }) {
  const { code, slice, amount, share, ...session } = useSession();
  const totals = session.totals();
  const { weights } = totals;
  const [callers, callees] = useMemo(
    () => [callersOf(weights, fn.id), calleesOf(weights, fn.id)],
    [weights, fn],
  );
  const [self, total] = [totals.self[fn.id], totals.total[fn.id]];
  const sites = slice.sites.filter(({ site }) => site.notable && site.fn === fn.id);
  return (
    <section class="details" aria-label="Selected function">
      <div class="heading">
        <h2>
          <bdi>{fn.name}</bdi>
        </h2>
        <bdi class="place">{placeText(fn.path, fn.line, fn.column)}</bdi>
        {fn.line > 0 && <Link to={sourceOf(fn)}>Source</Link>}
        <Link to={focusOn(fn, false)} title="A flame graph of all its calls (f)">
          Focus
        </Link>
        <Link to={{ fn: null }} aria-label="Close">
          ✕
        </Link>
      </div>
      <Legend parts={withShares(tierParts(code, totals.tiers(fn.id)))}>
        <span class="figures">
          <span>
            Self <b>{amount(self)}</b> {share(self)}
          </span>
          <span>
            Total <b>{amount(total)}</b> {share(total)}
          </span>
        </span>
        {totals.inlined[fn.id] > 0 && <span>inlined {percent(totals.inlined[fn.id], total)}</span>}
        {totals.unsure[fn.id] > 0 && (
          <span class="caution">unsure {percent(totals.unsure[fn.id], total)}</span>
        )}
        {sites.length > 0 && (
          <Link class="deopt-sign" to={{ view: "deopts", site: sites[0].id, search: "" }}>
            {counted(sites.length, "deopt site")}
          </Link>
        )}
      </Legend>
      <div class="lists">
        <Neighbours title="Callers" amounts={callers} whole={total} />
        <Lines fn={fn} weights={weights} whole={total} />
        <Neighbours title="Callees" amounts={callees} whole={total} />
      </div>
    </section>
  );
}

function Neighbours(props: { title: string; amounts: Float64Array; whole: number }) {
  const { code, amount } = useSession();
  const { title, amounts, whole } = props;
  const all = ranked(amounts);
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {all.slice(0, LISTED).map((fn) => (
        <Link key={fn} class="entry" to={{ fn }}>
          <span class="meter" style={meter(amounts[fn], whole)}>
            {amount(amounts[fn])}
          </span>
          <FunctionName fn={code.functions[fn]} />
        </Link>
      ))}
      {!all.length && <p class="muted">None in these samples</p>}
      {all.length > LISTED && <p class="muted">and {all.length - LISTED} more</p>}
    </section>
  );
}

function Lines({ fn, weights, whole }: { fn: Fn; weights: Weights; whole: number }) {
  const { recording, amount } = useSession();
  const source = recording.source(fn.file);
  const { total } = useMemo(() => rowTotals(weights, source, (each) => each === fn), [weights, fn]);
  const rows = ranked(total).slice(0, LISTED);
  if (!rows.length) return null;
  return (
    <section aria-label="Lines">
      <h3>Lines, with what they call</h3>
      {rows.map((row) => (
        <Link key={row} class="entry" to={sourceOf(fn, source.line[row], source.column[row])}>
          <span class="meter" style={meter(total[row], whole)}>
            {amount(total[row])}
          </span>
          <span class="muted">{source.line[row]}</span>
          <code>{source.text[row].trim()}</code>
        </Link>
      ))}
    </section>
  );
}
