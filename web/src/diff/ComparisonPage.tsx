/** The report of the difference between two runs. */

import { useMemo } from "preact/hooks";
import { matchedWeight, matching } from "../analysis/search";
import { useRouter } from "../state/route";
import { Search } from "../ui/controls";
import { integer } from "../ui/format";
import { useKeys } from "../ui/keys";
import { focusOn } from "../ui/links";
import { Page, Tabs, useEscape } from "../ui/Page";
import type { Comparison } from "./comparison";
import { DiffFlame } from "./DiffFlame";
import { DiffSidebar } from "./DiffSidebar";
import { DiffTable } from "./DiffTable";

export function ComparisonPage({ comparison }: { comparison: Comparison }) {
  const { route, go } = useRouter();
  const { code, data, weights } = comparison;
  const selected = code.functions[route.fn ?? -1];
  useEscape();
  useKeys({ f: () => selected && go(focusOn(selected, route.invert)) });
  const matches = useMemo(() => matching(code, route.search), [route.search]);
  const matched = matches
    ? [weights.before, weights.after].map((side) => comparison.amount(matchedWeight(side, matches)))
    : [];
  const View = route.view === "functions" ? DiffTable : DiffFlame;
  return (
    <Page
      title={data.names.join(" → ")}
      facts={[`${data.samples.map(integer).join(" → ")} ${data.isWaiting ? "waits" : "samples"}`]}
      sidebar={<DiffSidebar comparison={comparison} />}
    >
      <div class="tabs">
        <Tabs
          tabs={[
            ["flame", "Flame graph"],
            ["functions", "Functions"],
          ]}
        />
        <Search result={matched.join(" → ")} />
      </div>
      <View comparison={comparison} matches={matches} />
    </Page>
  );
}
