/** The table of functions. */

import { useMemo } from "preact/hooks";
import { ranked, sum } from "../analysis/weights";
import { useSession } from "../state/session";
import { meter, SplitBar } from "../ui/bars";
import { FunctionTable } from "../ui/FunctionTable";
import { counted, integer, percent } from "../ui/format";
import { FunctionName } from "../ui/links";
import { tierParts } from "../ui/palette";
import type { Column } from "../ui/Table";
import { FoldSwitches } from "./FoldSwitches";

export function FunctionsView() {
  const { code, slice, matches, ...session } = useSession();
  const totals = session.totals();
  const rows = useMemo(
    () => ranked(totals.total).flatMap((fn) => (!matches || matches[fn] ? [{ fn }] : [])),
    [totals, matches],
  );
  const deopts = new Map<number, number>();
  for (const { site, count } of slice.sites) {
    if (site.notable) deopts.set(site.fn, (deopts.get(site.fn) ?? 0) + count);
  }
  const shareOfTotal = (
    key: "inlined" | "async" | "unsure",
    title: string,
  ): Column<{ fn: number }> => ({
    key,
    title,
    hint: `The share of its total in which its frame is ${key}`,
    class: "number",
    order: ({ fn }) => totals[key][fn] / totals.total[fn],
    cell: ({ fn }) => totals[key][fn] > 0 && percent(totals[key][fn], totals.total[fn]),
  });
  const amount = (key: "self" | "total", title: string, hint: string): Column<{ fn: number }> => ({
    key,
    title,
    hint,
    class: "amount",
    order: ({ fn }) => totals[key][fn],
    cell: ({ fn }) => <Amount weight={totals[key][fn]} />,
  });
  const columns: Column<{ fn: number }>[] = [
    amount("self", "Self", "In the function itself"),
    amount("total", "Total", "In the function and all that it calls"),
    {
      key: "name",
      title: "Function",
      order: ({ fn }) => code.functions[fn].name,
      cell: ({ fn }) => <FunctionName fn={code.functions[fn]} />,
    },
    {
      key: "tiers",
      title: "Tiers",
      hint: "Self time by tier. Sorts by the time before optimization.",
      class: "tiers",
      order: ({ fn }) => sum(totals.tiers(fn).filter((_, tier) => code.tiers[tier].slow)),
      cell: ({ fn }) => <SplitBar parts={tierParts(code, totals.tiers(fn))} />,
    },
    shareOfTotal("inlined", "Inlined"),
    ...(code.hasAsync ? [shareOfTotal("async", "Async")] : []),
    shareOfTotal("unsure", "Unsure"),
    {
      key: "deopts",
      title: "Deopts",
      class: "number",
      order: ({ fn }) => deopts.get(fn) ?? 0,
      cell: ({ fn }) =>
        deopts.has(fn) && <span class="deopt-sign">{integer(deopts.get(fn) ?? 0)}</span>,
    },
  ];
  return (
    <>
      <div class="toolbar">
        <span class="muted">{counted(rows.length, "function")}</span>
        <FoldSwitches />
      </div>
      <FunctionTable functions={code.functions} rows={rows} columns={columns} />
    </>
  );
}

export function Amount({ weight }: { weight: number }) {
  const { slice, amount, share } = useSession();
  if (!weight) return null;
  return (
    <span class="meter pair" style={meter(weight, slice.weight)}>
      <span>{amount(weight)}</span> <span class="muted">{share(weight)}</span>
    </span>
  );
}
