/** The flame graph of a recording, coloured by owner or by tier. */

import { useMemo } from "preact/hooks";
import { Branch } from "../analysis/branches";
import { ranked } from "../analysis/weights";
import { isMarker, tiersByRank } from "../data/code";
import type { TreeName } from "../data/document";
import type { Look } from "../flame/draw";
import { FlameGraph } from "../flame/FlameGraph";
import { ownCode, type Subject } from "../flame/runs";
import { CompactSwitch, ShapeControls } from "../flame/ShapeControls";
import { useRouter } from "../state/route";
import { type Session, useSession } from "../state/session";
import { Legend, withShares } from "../ui/bars";
import { Choice } from "../ui/controls";
import { counted, percent, placeText, times } from "../ui/format";
import { useKeys } from "../ui/keys";
import {
  NO_TIER,
  OWNER_NAMES,
  ownerPart,
  SERVICES,
  tierPart,
  tierParts,
  untieredPart,
} from "../ui/palette";
import { FoldSwitches } from "./FoldSwitches";

export function FlameView() {
  const { route, go } = useRouter();
  const session = useSession();
  const { recording, code, slice, stacks, matches } = session;
  const focus = code.functions[route.focus ?? -1]?.id ?? null;
  const root = useMemo(() => {
    const grow = (name: TreeName) => {
      const measures = [stacks.on(name, route.fold), stacks.on(name, route.fold, "counts")];
      return new Branch({ measures, inverted: route.invert, focus });
    };
    const usual = grow(route.internals ? "full" : "flame");
    // The frames by which a thread starts are in the table, and can be focused on from there.
    return usual.weight || route.internals ? usual : grow("totals");
  }, [stacks, route.internals, route.fold.join(), route.invert, focus]);
  const subject = useMemo(() => subjectOf(session), [session.subset?.package]);

  const look = useMemo<Look>(
    () => ({
      functions: code.functions,
      rootLabel: session.subset?.title ?? (focus === null ? "all" : "all with this function"),
      fill({ fn, weight, facts }) {
        if (route.colour === "owner") return [ownerPart(code.functions[fn].owner, weight)];
        return [...tierParts(code, facts.tiers), untieredPart(code.functions[fn], facts.tiers[0])];
      },
      figure: (branch) => session.amount(branch.weight),
      matches,
      flagged: new Set(slice.sites.flatMap(({ site }) => (site.notable ? [site.fn] : []))),
      selected: route.fn,
    }),
    [root, route.colour, matches, route.fn],
  );
  const colour = (by: "owner" | "tier") => go({ colour: by });
  useKeys({ c: () => colour(route.colour === "owner" ? "tier" : "owner") });

  const owners = recording.data.owners.filter((owner) =>
    code.functions.some((fn) => fn.owner === owner && !isMarker(fn, "(folded)")),
  );
  const tierLegend = [
    ...tiersByRank(code).map((tier) => tierPart(code, tier)),
    ...owners.filter((owner) => SERVICES.includes(owner)).map((owner) => ownerPart(owner)),
    NO_TIER,
  ];
  return (
    <>
      <div class="toolbar">
        <ShapeControls functions={code.functions} />
        {code.tiers.length > 1 && (
          <Choice
            name="Colour"
            value={route.colour}
            set={colour}
            choices={[
              ["owner", "By owner"],
              ["tier", "By tier"],
            ]}
          />
        )}
        <CompactSwitch subject={subject} />
        <FoldSwitches />
      </div>
      {root.weight ? (
        <FlameGraph
          root={root}
          look={look}
          describe={(at) => describe(at, session)}
          subject={subject}
        />
      ) : (
        <p class="empty">No chosen sample has this function, or a switch folds it away.</p>
      )}
      <Legend parts={route.colour === "owner" ? owners.map((o) => ownerPart(o)) : tierLegend}>
        <span class="signs">
          <span class="sign inlined">inlined</span>
          {code.hasAsync && <span class="sign async">async</span>}
          <span class="sign unsure">unsure</span>
          <span class="sign truncated">truncated</span>
          <span class="deopt-sign">deoptimized</span>
        </span>
      </Legend>
    </>
  );
}

function subjectOf({ recording, code, subset }: Session): Subject {
  const { packages, functions } = recording.data;
  if (!subset?.package) return ownCode(code.functions);
  const has = code.functions.map(({ id }) => functions.package[id] === subset.package);
  return { name: packages[subset.package], has };
}

function describe({ fn: id, weight, facts }: Branch, { code, slice, amount, share }: Session) {
  const fn = code.functions[id];
  const deopts = slice.sites.filter(({ site }) => site.notable && site.fn === id);
  return (
    <>
      <bdi class="name">{fn?.name ?? "all"}</bdi>
      {fn && (
        <p class="muted">
          {[placeText(fn.path, fn.line), OWNER_NAMES[fn.owner]].filter(Boolean).join(" · ")}
        </p>
      )}
      <p>
        <b>{share(weight)}</b> · {slice.series.unit !== "count" && `${amount(weight)} · `}
        {counted(facts.totals[1], slice.noun)}
        {facts.self > 0 && ` · self ${share(facts.self)}`}
      </p>
      <Legend parts={withShares(tierParts(code, facts.tiers))} />
      {facts.inlined > 0 && <p>Inlined into its caller in {percent(facts.inlined, weight)}</p>}
      {facts.awaits > 0 && <p>Async in {percent(facts.awaits, weight)}: suspended at an await</p>}
      {ranked(facts.doubts)
        .filter(Boolean)
        .map((doubt) => (
          <p key={doubt} class="caution">
            Unsure in {percent(facts.doubts[doubt], weight)}: {code.doubts[doubt]}
          </p>
        ))}
      {fn && isMarker(fn, "(truncated)") && (
        <p class="caution">The outer frames of these stacks are not known.</p>
      )}
      {deopts.slice(0, 3).map(({ id: key, site, count }) => (
        <p key={key} class="deopt-sign">
          Deoptimized {times(count)}: {site.reason}
        </p>
      ))}
    </>
  );
}
