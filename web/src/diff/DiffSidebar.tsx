/** The verdict on two runs, and the changes behind it. */

import type { Site } from "../data/document";
import { duration, placeText, shortPath, times } from "../ui/format";
import { focusOn, Link } from "../ui/links";
import { cssColour } from "../ui/palette";
import { Name } from "../views/FindingCard";
import { Remarks } from "../views/Sidebar";
import { type Comparison, relative } from "./comparison";

const LISTED = 6;
const VERDICTS = { slower: "Slower", faster: "Faster", unclear: "No clear change" };

export function DiffSidebar({ comparison }: { comparison: Comparison }) {
  const { code, data } = comparison;
  const { overall } = data;
  const clear = data.changes.filter((change) => change.self.verdict !== "unclear");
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
            <b>{VERDICTS[overall.verdict]}</b>
          </p>
        </div>
        <p>
          {comparison.amount(overall.before)} → {comparison.amount(overall.after)}:{" "}
          {comparison.delta(overall)} ± {comparison.amount(overall.error)} ({relative(overall)})
        </p>
        {data.scale !== 1 && (
          <p class="muted small">The later run is scaled to the total of the earlier.</p>
        )}
      </section>
      <section aria-label="Findings">
        <h2>Findings</h2>
        {clear.slice(0, LISTED).map(({ fn, self }) => (
          <Link key={fn} class="finding" to={focusOn(code.functions[fn], true)}>
            <i style={{ background: cssColour(`${self.verdict}-strong`) }} />
            <span>
              <Name fn={code.functions[fn]} /> takes{" "}
              <b>
                {comparison.amount(Math.abs(self.after - self.before))}{" "}
                {self.verdict === "slower" ? "more" : "less"}
              </b>{" "}
              in itself ({relative(self)}).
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
      <Remarks title="Warnings" class="warning" texts={data.warnings} />
    </>
  );
}
