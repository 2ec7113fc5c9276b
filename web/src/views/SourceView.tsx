/** The files that have time, beside the listing of one of them. */

import { useLayoutEffect, useMemo } from "preact/hooks";
import { rowTotals } from "../analysis/lines";
import { ranked, sumsBy } from "../analysis/weights";
import { NONE } from "../data/tree";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { meter } from "../ui/bars";
import { counted, shortPath } from "../ui/format";
import { useKeys } from "../ui/keys";
import { Link, sourceOf } from "../ui/links";
import { FoldSwitches } from "./FoldSwitches";
import { Listing } from "./Listing";

const FILES_LISTED = 300;
const LINES_LISTED = 8;

export function SourceView() {
  const { route, go } = useRouter();
  const { recording, code, slice, matches, selected, amount, ...session } = useSession();
  const totals = session.totals();
  const weights = session.charged();
  const byFile = useMemo(() => {
    const { tree } = weights;
    return sumsBy(weights, {
      size: code.files.length,
      of(node) {
        const fn = code.functions[tree.fn[node]];
        const inSource = fn.line || code.frames.line[tree.frame[node]];
        return (inSource && fn.file) || NONE;
      },
    });
  }, [weights]);
  const files = ranked(byFile.total).sort((a, b) => byFile.self[b] - byFile.self[a]);

  const named = code.files[route.file ?? 0] ? route.file : null;
  const withText = files.find((each) => recording.hasText(each));
  const file = named ?? (selected?.line ? selected.file : (withText ?? files[0] ?? 0));
  const source = recording.source(file);
  const [rows, heat] = useMemo(() => {
    const nodes = weights.tree.nodesWhere((fn) => fn.file === file);
    return [totals.weights, weights].map((each) => rowTotals(each, source, nodes));
  }, [weights, source]);
  const hottest = ranked(heat.self).slice(0, LINES_LISTED);
  const target = useMemo(() => {
    if (named && route.line) return source.rowAt(route.line, route.column ?? 0);
    if (selected?.file !== file) return hottest[0] ?? ranked(rows.total)[0] ?? NONE;
    const own = rowTotals(weights, source, weights.tree.nodesOf(selected.id));
    return (
      ranked(own.self)[0] ?? ranked(own.total)[0] ?? source.rowAt(selected.line, selected.column)
    );
  }, [rows, route.line, route.column, selected]);
  const matched = new Set(
    matches && code.functions.filter((fn) => matches[fn.id]).map((fn) => fn.file),
  );
  const listed = files.filter((each) => !matched.size || matched.has(each) || each === file);
  const hits = useMemo(() => source.rowsWith(route.search), [source, route.search]);
  const placeOf = (row: number) => ({ file, line: source.line[row], column: source.column[row] });
  const step = (by: number) => {
    let row = target + by;
    while (rows.total[row] === 0) row += by;
    if (rows.total[row]) go(placeOf(row), "replace");
  };
  // A function's line goes into the route, so that it stays when the function is let go.
  useLayoutEffect(() => {
    if (selected?.file === file && !route.line && target !== NONE) go(placeOf(target), "replace");
  }, [selected, target, route.line]);
  const goToMatch = () => {
    if (hits.length) return go(placeOf(hits.find((row) => row > target) ?? hits[0]));
    const [fn] = ranked(totals.total).filter((id) => matches?.[id] && code.functions[id].line);
    if (fn !== undefined) go(sourceOf(code.functions[fn]));
  };
  useKeys({ ArrowDown: () => step(1), ArrowUp: () => step(-1), Enter: goToMatch });

  if (!file) return <p class="empty">No line numbers are known for these samples.</p>;
  const missing = recording.hasText(file) ? "" : "The report has no text of this file";
  return (
    <>
      <div class="toolbar">
        <span class="path" title={code.files[file]}>
          <bdi>{code.files[file]}</bdi>
        </span>
        {!source.whole && <span class="badge">{missing || "Only the lines near samples"}</span>}
        {heat.unplaced.self > 0 && (
          <span
            class="badge caution"
            title="Some tiers record no lines. The rows below lack this time."
          >
            {amount(heat.unplaced.self)} with no known line
          </span>
        )}
        {hits.length > 0 && (
          <span class="badge match" title="Enter goes to the next">
            Found in {counted(hits.length, "line")}
          </span>
        )}
        <FoldSwitches />
      </div>
      <div class="source">
        <nav aria-label="Files">
          <h3 title="With the builtin, runtime and native code that they call">
            Hottest files and lines
          </h3>
          {listed.slice(0, FILES_LISTED).map((each) => (
            <div key={each}>
              <Link
                class="entry"
                to={{ file: each, line: null, column: null, fn: null }}
                title={code.files[each]}
                aria-current={each === file}
              >
                <span class="meter" style={meter(byFile.self[each], slice.weight)}>
                  {byFile.self[each] > 0 && amount(byFile.self[each])}
                </span>
                <bdi>{shortPath(code.files[each])}</bdi>
              </Link>
              {each === file &&
                hottest.map((row) => (
                  <Link key={row} class="entry muted" to={placeOf(row)}>
                    <span class="meter">{amount(heat.self[row])}</span>
                    <span>
                      line {source.line[row]}{" "}
                      <bdi>{code.functions[heat.fn.get(row) ?? NONE]?.name}</bdi>
                    </span>
                  </Link>
                ))}
            </div>
          ))}
        </nav>
        <Listing
          key={file}
          file={file}
          source={source}
          rows={rows}
          heat={heat.self}
          target={target}
          hits={new Set(hits)}
        />
      </div>
    </>
  );
}
