/** The differential flame graph. */

import { useMemo } from "preact/hooks";
import { Branch } from "../analysis/branches";
import type { Look } from "../flame/draw";
import { FlameGraph } from "../flame/FlameGraph";
import { ownCode, type Subject } from "../flame/runs";
import { CompactSwitch, ShapeControls } from "../flame/ShapeControls";
import { type Route, useRouter } from "../state/route";
import { Legend } from "../ui/bars";
import { Choice } from "../ui/controls";
import { placeText } from "../ui/format";
import { type Comparison, relative } from "./comparison";

// A box has the strong colour when one run has this many times the time of the other.
const STRONG_RATIO = 1.5;
const LEGEND = [
  { colour: "slower-strong", label: "much slower", weight: 1 },
  { colour: "slower", label: "slower", weight: 1 },
  { colour: "unclear", label: "within noise", weight: 1 },
  { colour: "faster", label: "faster", weight: 1 },
  { colour: "faster-strong", label: "much faster", weight: 1 },
];

interface Props {
  comparison: Comparison;
  matches: boolean[] | null;
}

const amountsOf = ({ facts }: Branch) => ({ before: facts.totals[1], after: facts.totals[2] });

export function DiffFlame({ comparison, matches }: Props) {
  const { route, go } = useRouter();
  const { code, weights, data } = comparison;
  const focus = code.functions[route.focus ?? -1]?.id ?? null;
  const root = useMemo(() => {
    const measures = [weights[route.width], weights.before, weights.after];
    return new Branch({ measures, inverted: route.invert, focus });
  }, [route.width, route.invert, focus]);
  const subject = useMemo(() => subjectOf(comparison), []);
  const look = useMemo<Look>(
    () => ({
      functions: code.functions,
      rootLabel: "all",
      fill: (branch) => [{ colour: colourOf(comparison, branch), weight: branch.weight }],
      figure: (branch) => comparison.delta(amountsOf(branch)),
      matches,
      flagged: new Set(data.deopts?.new.map((site) => site.fn)),
      selected: route.fn,
    }),
    [matches, route.fn],
  );
  const describe = (branch: Branch) => {
    const fn = code.functions[branch.fn];
    const amounts = amountsOf(branch);
    return (
      <>
        <bdi class="name">{fn?.name ?? "all"}</bdi>
        {fn && <p class="muted">{placeText(fn.path, fn.line)}</p>}
        <p>
          {comparison.amount(amounts.before)} → {comparison.amount(amounts.after)} ·{" "}
          <b>{comparison.delta(amounts)}</b> {relative(amounts, comparison.changes.get(branch.fn))}
        </p>
        {fn && colourOf(comparison, branch) === "unclear" && (
          <p class="muted">Over all its calls, no change this way is beyond noise.</p>
        )}
      </>
    );
  };
  return (
    <>
      <div class="toolbar">
        <ShapeControls functions={code.functions} />
        <CompactSwitch subject={subject} />
        <div class="switches">
          <span class="muted">Widths of</span>
          <Choice
            name="Widths"
            value={route.width}
            set={(width: Route["width"]) => go({ width })}
            choices={[
              ["both", "Both"],
              ["before", "Before"],
              ["after", "After"],
            ]}
          />
        </div>
      </div>
      {root.weight ? (
        <FlameGraph root={root} look={look} describe={describe} subject={subject} />
      ) : (
        <p class="empty">
          {route.focus === null
            ? "That run has none of this time."
            : "This function is in no sample of that run."}
        </p>
      )}
      <Legend parts={LEGEND}>
        <span class="signs">
          <span class="sign inlined">inlined</span>
          {comparison.code.hasAsync && <span class="sign async">async</span>}
          <span class="sign unsure">unsure</span>
          <span class="deopt-sign">new deopt</span>
        </span>
      </Legend>
    </>
  );
}

/** A shared row has no colour, so what changed in itself is never in one. */
function subjectOf({ code, changes }: Comparison): Subject {
  const changed = (fn: number) => /slower|faster/.test(changes.get(fn)?.self.verdict ?? "");
  const { name, has } = ownCode(code.functions);
  return { name: `${name} or a change`, has: has.map((isOwn, fn) => isOwn || changed(fn)) };
}

/**
 * A box is coloured only if a function's self or total time changed beyond noise, and the box
 * changed the same way. In an inverted graph every box is a part of the function at its top,
 * so that one decides.
 */
function colourOf({ changes }: Comparison, branch: Branch): string {
  const { inverted, focus } = branch.shape;
  const change = changes.get(inverted ? branch.path[0] : branch.fn);
  const judged = inverted && focus === null ? [change?.self] : [change?.self, change?.total];
  const { before, after } = amountsOf(branch);
  const verdict = after > before ? "slower" : "faster";
  if (before === after || !judged.some((each) => each?.verdict === verdict)) return "unclear";
  const strong = Math.max(before, after) >= STRONG_RATIO * Math.min(before, after);
  return strong ? `${verdict}-strong` : verdict;
}
