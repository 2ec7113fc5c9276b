/** What the views of one recording share: the chosen samples, folded as the switches say. */

import { createContext } from "preact";
import { useContext, useMemo } from "preact/hooks";
import type { FunctionTotals } from "../analysis/functions";
import { matching } from "../analysis/search";
import { Slice } from "../analysis/slice";
import type { Weights } from "../analysis/weights";
import type { Code, Fn } from "../data/code";
import type { Recording } from "../data/recording";
import { amountText, percent } from "../ui/format";
import type { Route } from "./route";

export interface Session {
  recording: Recording;
  code: Code;
  slice: Slice;
  event: number;
  totals(): FunctionTotals;
  charged(): Weights;
  matches: boolean[] | null;
  selected: Fn | undefined;
  amount(weight: number): string;
  share(weight: number): string;
}

export function useNewSession(recording: Recording, route: Route): Session {
  const { code } = recording;
  const { range, threads, search } = route;
  const event = recording.data.events[route.event ?? 0] ? (route.event ?? 0) : 0;
  const filter = JSON.stringify({ range, threads, event });
  const slice = useMemo(() => new Slice(recording, JSON.parse(filter)), [recording, filter]);
  const matches = useMemo(() => matching(code, search), [code, search]);
  const tree = route.internals ? "full" : "totals";
  return {
    recording,
    code,
    slice,
    event,
    totals: () => slice.functions(tree, route.fold),
    charged: () => slice.charged(tree, route.fold),
    matches,
    selected: code.functions[route.fn ?? -1],
    amount: (weight) => amountText(weight, slice.event.unit),
    share: (weight) => percent(weight, slice.weight),
  };
}

export const SessionContext = createContext<Session>(undefined as never);
export const useSession = () => useContext(SessionContext);
