/** A finding as a sentence that links to its evidence. */

import type { ComponentChildren } from "preact";
import type { Finding, HotLine } from "../analysis/findings";
import { isUsers } from "../analysis/hotspots";
import type { Fn } from "../data/code";
import type { Route } from "../state/route";
import { type Session, useSession } from "../state/session";
import { integer, label, percent, placeText, shortPath, times } from "../ui/format";
import { focusOn, Link, sourceOf } from "../ui/links";
import { cssColour } from "../ui/palette";

// Findings are of the default view, and their evidence must not be folded or filtered away.
const DEFAULT_VIEW: Partial<Route> = { fold: [], internals: false, search: "" };

interface Wording {
  colour: string;
  to: Partial<Route>;
  sentence: ComponentChildren;
}

export function FindingCard({ finding }: { finding: Finding }) {
  const { colour, to, sentence } = word(finding, useSession());
  return (
    <Link class="finding" to={{ ...DEFAULT_VIEW, ...to }}>
      <i style={{ background: cssColour(colour) }} />
      <span>{sentence}</span>
    </Link>
  );
}

export const Name = ({ fn }: { fn: Fn }) => <bdi class="name">{label(fn)}</bdi>;

const evidence = (fn: Fn, line: HotLine | null) =>
  line ? sourceOf(fn, line.line, line.column) : focusOn(fn, true);

function word(finding: Finding, { code, slice, amount }: Session): Wording {
  const ofAll = (
    <>
      <b>{percent(finding.weight, slice.busy)}</b> of the {slice.timed ? "time" : "samples"}
    </>
  );
  switch (finding.kind) {
    case "hottest": {
      const { fn, line, callee, weight } = finding;
      const sentence = (
        <>
          <Name fn={fn} /> is the hottest code, with {ofAll}
          {isUsers(fn) ? "." : " in itself."}
          {callee && (
            <>
              {" "}
              It spends {percent(callee.weight, weight)} of that in <Name fn={callee.fn} />.
            </>
          )}
          {line && ` Look at ${placeText(shortPath(fn.path), line.line)}.`}
        </>
      );
      const to = callee && !line ? focusOn(fn, false) : evidence(fn, line);
      return { colour: fn.owner, to, sentence };
    }
    case "unoptimized": {
      const sentence = (
        <>
          <Name fn={finding.fn} /> takes {ofAll} and was never optimized: it ran mostly in{" "}
          {finding.tier === "interpreter" ? "the interpreter" : finding.tier}.
        </>
      );
      return { colour: "tier0", to: evidence(finding.fn, finding.line), sentence };
    }
    case "deopt": {
      const { id, site, count, cost } = finding.worst;
      const alone = finding.weight === (cost ?? 0);
      const sentence = (
        <>
          <Name fn={code.functions[site.fn]} /> {site.loop ? "is in a deopt loop: it lost" : "lost"}{" "}
          its optimized code {times(count)} ({site.reason}).
          {!!cost && (
            <>
              {" "}
              That cost about <b>{amount(cost)}</b>
              {alone ? <>, {ofAll}.</> : "."}
            </>
          )}
          {!alone && (
            <>
              {" "}
              All {integer(finding.sites)} deopt sites cost {ofAll}.
            </>
          )}
        </>
      );
      return { colour: "deopt", to: { view: "deopts", site: id }, sentence };
    }
    default: {
      const { kind, marker, origin } = finding;
      const sentence = (
        <>
          {kind === "gc" ? "Garbage collection" : "Compiling"} takes {ofAll}.
          {origin && (
            <>
              {" "}
              <Name fn={origin.fn} /> sets off the most: {amount(origin.weight)}.
            </>
          )}
        </>
      );
      return { colour: kind, to: marker ? focusOn(marker, true) : { view: "functions" }, sentence };
    }
  }
}
