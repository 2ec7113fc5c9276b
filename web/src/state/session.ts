/** What the views of one recording share: the chosen samples, folded as the switches say. */

import { createContext } from "preact";
import { useContext, useMemo } from "preact/hooks";
import type { FunctionTotals } from "../analysis/functions";
import { matching } from "../analysis/search";
import { Sieve } from "../analysis/sieve";
import { Slice } from "../analysis/slice";
import type { StackAmounts } from "../analysis/stacks";
import { type Subset, subset } from "../analysis/subsets";
import type { Weights } from "../analysis/weights";
import type { Code, Fn } from "../data/code";
import type { RecordingData } from "../data/document";
import type { Recording } from "../data/recording";
import { amountText, percent } from "../ui/format";
import type { Route } from "./route";

export interface Session {
  recording: Recording;
  code: Code;
  slice: Slice;
  /** An index in the recording's series, or -1 where the metric has no samples. */
  series: number;
  subset: Subset | null;
  /** Those of the slice that the views show: all, or the subset. */
  stacks: StackAmounts;
  totals(): FunctionTotals;
  charged(): Weights;
  matches: boolean[] | null;
  selected: Fn | undefined;
  amount(weight: number): string;
  share(weight: number): string;
}

export function useNewSession(recording: Recording, route: Route): Session {
  const { code } = recording;
  const { range, threads, endpoint, request, search } = route;
  const series = chosenSeries(recording.data, route);
  const filter = JSON.stringify({ range, threads, endpoint, request });
  const slice = useMemo(
    () => new Slice(new Sieve(recording, JSON.parse(filter)), series),
    [recording, filter, series],
  );
  const only = useMemo(() => route.only && subset(slice, route.only), [slice, route.only?.join()]);
  const stacks = useMemo(() => (only ? slice.stacksOf(only.has) : slice.stacks), [slice, only]);
  const matches = useMemo(() => matching(code, search), [code, search]);
  const tree = route.internals ? "full" : "totals";
  return {
    recording,
    code,
    slice,
    series,
    subset: only,
    stacks,
    totals: () => stacks.functions(tree, route.fold),
    charged: () => stacks.charged(tree, route.fold),
    matches,
    selected: code.functions[route.fn ?? -1],
    amount: (weight) => amountText(weight, slice.series.unit),
    share: (weight) => percent(weight, only ? slice.busy : slice.weight),
  };
}

function chosenSeries({ series, metric: usual }: RecordingData, route: Route): number {
  const metric = series.some((each) => each.metric === route.metric) ? route.metric : usual;
  if (route.event && series[route.event]?.metric === metric) return route.event;
  return series.findIndex((each) => each.metric === metric);
}

/** A path of zoom means little in another metric's tree. */
export function showingMetric(data: RecordingData, metric: string): Partial<Route> {
  return { metric: metric === data.metric ? "" : metric, event: null, only: null, zoom: [] };
}

export const SessionContext = createContext<Session>(undefined as never);
export const useSession = () => useContext(SessionContext);
