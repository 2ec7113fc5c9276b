/** The search box of a recording, which says what it found, or why it found nothing. */

import { useMemo } from "preact/hooks";
import { matchedWeight } from "../analysis/search";
import { type Route, useRouter } from "../state/route";
import { type Session, useSession } from "../state/session";
import { Search } from "../ui/controls";

export function FunctionSearch() {
  const { route } = useRouter();
  const session = useSession();
  const result = useMemo(
    () => outcome(session, route),
    [session.totals(), route.search, route.view],
  );
  return <Search result={result} />;
}

function outcome({ matches, stacks, share }: Session, { view, internals, fold }: Route): string {
  if (!matches) return "";
  if (!matches.includes(true)) return "no function matches";
  const tree = internals ? "full" : view === "flame" ? "flame" : "totals";
  const matched = matchedWeight(stacks.on(tree, fold), matches);
  if (matched) return `${share(matched)} matched`;
  const isFolded = matchedWeight(stacks.on("full", []), matches) > 0;
  return isFolded ? "hidden: see the switches" : "not in these samples";
}
