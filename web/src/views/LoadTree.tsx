/** What loaded what: packages, and the files of the program's own modules. */

import { useMemo, useState } from "preact/hooks";
import { loadCosts } from "../analysis/packages";
import { ranked, sum } from "../analysis/weights";
import { cached } from "../data/recording";
import { NONE } from "../data/tree";
import { useSession } from "../state/session";
import { meter } from "../ui/bars";
import { loadName } from "../ui/format";
import { flameOf, Link } from "../ui/links";

// A branch with this share of all loading starts open.
const OPEN_SHARE = 0.1;

export function LoadTree() {
  const { recording, slice, amount } = useSession();
  const { data } = recording;
  const { self, total } = useMemo(() => loadCosts(slice), [slice]);
  const [asked, setAsked] = useState<Record<number, boolean>>({});
  const whole = sum(self);
  if (!whole) return null;
  const children = new Map<number, number[]>();
  for (const row of ranked(total)) cached(children, data.loads.parent[row], () => []).push(row);

  const branch = (row: number) => {
    const name = loadName(data, row);
    const isOpen = asked[row] ?? total[row] >= OPEN_SHARE * whole;
    return (
      <li key={row}>
        <div class="load">
          <button
            type="button"
            disabled={!children.has(row)}
            aria-expanded={isOpen}
            aria-label={`What ${name} loaded`}
            onClick={() => setAsked({ ...asked, [row]: !isOpen })}
          />
          <Link
            class="entry"
            to={flameOf(["loads", row])}
            title={data.files[data.loads.file[row]] || name}
          >
            <span class="meter" style={meter(total[row], whole)}>
              {amount(total[row])}
            </span>
            <span>
              <bdi>{name}</bdi>{" "}
              {self[row] > 0 && children.has(row) && (
                <span class="muted">self {amount(self[row])}</span>
              )}
            </span>
          </Link>
        </div>
        {isOpen && children.has(row) && <ul>{children.get(row)?.map(branch)}</ul>}
      </li>
    );
  };
  return (
    <section class="scroll loads" aria-label="What loaded what">
      <h3>What loaded what</h3>
      <ul>{children.get(NONE)?.map(branch)}</ul>
    </section>
  );
}
