/** A finding in the words of views/finding_wording.py, as a link to its evidence. */

import type { ComponentChildren } from "preact";
import type { Finding } from "../analysis/findings";
import { NO_FILTER } from "../analysis/sieve";
import type { Fn } from "../data/code";
import type { Value, WaitFinding } from "../data/document";
import type { Route } from "../state/route";
import { type Session, showingMetric, useSession } from "../state/session";
import { integer, label, percent, placeText, shortPath, times } from "../ui/format";
import { focusOn, Link, sourceOf } from "../ui/links";
import { cssColour } from "../ui/palette";
import { showingStall } from "./Stalls";

// Findings are of the default view, and their evidence must not be folded or filtered away.
const DEFAULT_VIEW: Partial<Route> = { fold: [], internals: false, search: "", only: null };
const FIELD = /\{(\w+):(\w+)\}/g;
// For the findings that have no metric to take a colour from.
const COLOURS: Record<string, string> = { "memory-growth": "retained" };

type Style = (value: never, session: Session, finding: Finding) => ComponentChildren;

const STYLES: Record<string, Style> = {
  text: (text: string) => text,
  number: integer,
  times,
  name: (fn: number, { code }) => <Name fn={code.functions[fn]} />,
  place: ([line]: number[], { code }, { fn }) =>
    placeText(shortPath(code.functions[fn].path), line),
  amount: (weight: number, { amount }) => <b>{amount(weight)}</b>,
  share: (weight: number, { slice }) => (
    <>
      <b>{percent(weight, slice.busy)}</b> of the {slice.series.whole}
    </>
  ),
  part: (weight: number, _, finding) => percent(weight, finding.weight),
};

export function FindingCard({ finding }: { finding: Finding }) {
  const session = useSession();
  const fn = session.code.functions[finding.fn];
  const colour = finding.site !== undefined ? "deopt" : finding.arguments.tier ? "tier0" : fn.owner;
  return (
    <Link class="finding" to={{ ...DEFAULT_VIEW, ...evidence(finding, fn) }}>
      <i style={{ background: cssColour(colour) }} />
      <span>{message(finding, session)}</span>
    </Link>
  );
}

export function WaitFindingCard({ finding }: { finding: WaitFinding }) {
  const { recording, code } = useSession();
  const { data } = recording;
  const { at, metric, message } = finding;
  const fn = code.functions[at?.fn ?? -1];
  const stall = data.stalls[finding.stall];
  const place = fn && (at?.line ? sourceOf(fn, at.line, at.column) : focusOn(fn, false));
  const shown = stall
    ? { ...showingStall(data, stall), view: "flame" as const }
    : { ...NO_FILTER, ...(metric && showingMetric(data, metric)), ...place };
  // The first mention of its function, as a whole word.
  const start = fn ? ` ${message.replace(/\.(?= |$)/g, " ")} `.indexOf(` ${label(fn)} `) : -1;
  return (
    <Link class="finding" to={{ ...DEFAULT_VIEW, ...shown }}>
      <i
        style={{
          background: cssColour(stall ? "stall" : (metric ?? COLOURS[finding.code] ?? "queued")),
        }}
      />
      <span>
        {start >= 0 && message.slice(0, start)}
        {start >= 0 && <Name fn={fn} />}
        {withFlags(start >= 0 ? message.slice(start + label(fn).length) : message)}
      </span>
    </Link>
  );
}

/** A browser would break a flag at its hyphens. */
const withFlags = (text: string) =>
  text.split(/(?<= )(--\w[\w-]*)/).map((piece, at) =>
    at % 2 ? (
      <bdi key={at} class="flag">
        {piece}
      </bdi>
    ) : (
      piece
    ),
  );

export const Name = ({ fn }: { fn: Fn }) => <bdi class="name">{label(fn)}</bdi>;

function evidence(finding: Finding, fn: Fn): Partial<Route> {
  const { code, subject, site } = finding;
  const { place, callee } = finding.arguments;
  if (subject === undefined) return { view: "deopts", site: site ?? null };
  // A function's total can be more than a finding counts, as with the kernel under the compiler.
  const only = [code, subject] as const;
  if (!Array.isArray(place)) return { ...focusOn(fn, callee === undefined), only };
  // The hottest code is read among the rest, and the drawer has its figure.
  return { ...sourceOf(fn, ...place), ...(code !== "hottest" && { only }) };
}

function message(finding: Finding, session: Session): ComponentChildren[] {
  const given: Record<string, Value> = { ...finding.arguments, function: finding.fn };
  if (finding.weight) given.weight = finding.weight;
  const canBeFilled = (template: string) =>
    [...template.matchAll(FIELD)].every(([, name]) => name in given);
  const { data } = session.recording;
  const sentences = data.sentences[session.slice.series.metric || data.metric][finding.code];
  // Texts take turns with the name and the style of a field.
  const pieces = sentences
    .flatMap((each) => each.find(canBeFilled) ?? [])
    .join(" ")
    .split(FIELD);
  return pieces.map((piece, at) =>
    at % 3 === 0
      ? withFlags(piece)
      : at % 3 === 2 && STYLES[piece](given[pieces[at - 1]] as never, session, finding),
  );
}
