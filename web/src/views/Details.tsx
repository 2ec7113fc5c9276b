/** The drawer for the selected function: its figures, hottest lines, callers and callees. */

import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { calleesOf, callersOf } from "../analysis/functions";
import { rowTotals } from "../analysis/lines";
import { ranked, sum, type Weights } from "../analysis/weights";
import { type Fn, isMarker } from "../data/code";
import { type Route, useRouter } from "../state/route";
import { useSession } from "../state/session";
import { Legend, meter, withShares } from "../ui/bars";
import { counted, percent, placeText } from "../ui/format";
import { FunctionName, focusOn, Link, selecting, sourceOf } from "../ui/links";
import { tierParts } from "../ui/palette";

const LISTED = 10;
const LOW_WINDOW = 740;

export function Details({ fn }: { fn: Fn }) {
  const { code, slice, amount, ...session } = useSession();
  const totals = session.totals();
  const { weights } = totals;
  const [callers, callees] = useMemo(
    () => [callersOf(weights, fn.id), calleesOf(weights, fn.id)],
    [weights, fn],
  );
  const [self, total] = [totals.self[fn.id], totals.total[fn.id]];
  // As in findings, idle samples are no part of the whole.
  const whole = isMarker(fn, "(idle)") ? slice.weight : slice.busy;
  const share = (weight: number) => percent(weight, whole);
  const charged = session.charged();
  const held = useMemo(
    () => sum(charged.tree.nodesOf(fn.id).map((node) => charged.self[node])),
    [charged, fn],
  );
  // A low window has room for either source or lists, and the listing has the lines already.
  const isCrowded = useRouter().route.view === "source" && innerHeight < LOW_WINDOW;
  const [asked, setAsked] = useState<boolean | null>(null);
  const hasLists = asked ?? !isCrowded;
  const sites = slice.sites.filter(({ site }) => site.notable && site.fn === fn.id);
  return (
    <section class={hasLists ? "details" : "details brief"} aria-label="Selected function">
      <div class="heading">
        <h2>
          <bdi>{fn.name}</bdi>
        </h2>
        <bdi class="place">{placeText(fn.path, fn.line, fn.column)}</bdi>
        {fn.line > 0 && <Link to={sourceOf(fn)}>Source</Link>}
        <Link to={focusOn(fn, false)} title="A flame graph of all its calls (f)">
          Focus
        </Link>
        <button
          type="button"
          class="plain"
          aria-expanded={hasLists}
          onClick={() => setAsked(!hasLists)}
        >
          {hasLists ? "Less" : "More"}
        </button>
        <Link to={{ fn: null }} aria-label="Close">
          ✕
        </Link>
      </div>
      <Legend parts={withShares(tierParts(code, totals.tiers(fn.id)))}>
        <span class="figures">
          <span>
            Self <b>{amount(self)}</b> {share(self)}
          </span>
          {held > self && held < total && (
            <span title="With the builtin, runtime and native code that it calls, as findings count it">
              With the runtime <b>{amount(held)}</b> {share(held)}
            </span>
          )}
          <span>
            Total <b>{amount(total)}</b> {share(total)}
          </span>
          {whole < slice.weight - 1 && <span class="muted">of the time that is not idle</span>}
        </span>
        {totals.inlined[fn.id] > 0 && <span>inlined {percent(totals.inlined[fn.id], total)}</span>}
        {totals.async[fn.id] > 0 && <span>async {percent(totals.async[fn.id], total)}</span>}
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
  const { code } = useSession();
  return (
    <Ranking
      {...props}
      to={(fn) => selecting(code.functions[fn])}
      describe={(fn) => <FunctionName fn={code.functions[fn]} />}
    />
  );
}

function Lines({ fn, weights, whole }: { fn: Fn; weights: Weights; whole: number }) {
  const { recording, amount } = useSession();
  const source = recording.source(fn.file);
  const rows = useMemo(
    () => rowTotals(weights, source, weights.tree.nodesOf(fn.id)),
    [weights, fn],
  );
  if (!rows.fn.size) return null;
  return (
    <Ranking
      title="Lines"
      amounts={rows.total}
      whole={whole}
      to={(row) => sourceOf(fn, source.line[row], source.column[row])}
      describe={(row) => (
        <>
          <span class="muted">{source.line[row]}</span>
          <code>{source.text[row].trim()}</code>
        </>
      )}
    >
      {rows.unplaced.total > 0 && (
        <p class="entry">
          <span class="meter" style={meter(rows.unplaced.total, whole)}>
            {amount(rows.unplaced.total)}
          </span>
          <span class="caution">line not known</span>
        </p>
      )}
    </Ranking>
  );
}

interface RankingProps {
  title: string;
  amounts: Float64Array;
  whole: number;
  to(index: number): Partial<Route>;
  describe(index: number): ComponentChildren;
  children?: ComponentChildren;
}

function Ranking({ title, amounts, whole, to, describe, children }: RankingProps) {
  const { amount } = useSession();
  const [room, setRoom] = useState(LISTED);
  const all = ranked(amounts);
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {children}
      {all.slice(0, room).map((index) => (
        <Link key={index} class="entry" to={to(index)}>
          <span class="meter" style={meter(amounts[index], whole)}>
            {amount(amounts[index])}
          </span>
          {describe(index)}
        </Link>
      ))}
      {!all.length && <p class="muted">None in these samples</p>}
      {all.length > room && (
        <button type="button" class="more" onClick={() => setRoom(10 * room)}>
          and {all.length - room} more
        </button>
      )}
    </section>
  );
}
