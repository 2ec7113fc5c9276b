/** Each function's time in both runs. */

import { useMemo } from "preact/hooks";
import type { FunctionChange } from "../data/document";
import { FunctionTable } from "../ui/FunctionTable";
import { FunctionName, focusOn, Link } from "../ui/links";
import type { Column } from "../ui/Table";
import { type Comparison, relative } from "./comparison";

export function DiffTable(props: { comparison: Comparison; matches: boolean[] | null }) {
  const { comparison, matches } = props;
  const { code, data } = comparison;
  const rows = useMemo(() => data.changes.filter(({ fn }) => !matches || matches[fn]), [matches]);
  const change = (key: "self" | "total", title: string): Column<FunctionChange> => ({
    key,
    title,
    hint: "With its error. Grey changes are within noise.",
    class: "change",
    order: (row) => Math.abs(row[key].after - row[key].before),
    cell: (row) => {
      const each = row[key];
      return (
        each.before + each.after > 0 && (
          <span class={`verdict ${each.verdict}`} title={each.verdict}>
            <b>{comparison.delta(each)}</b> <span>± {comparison.amount(each.error)}</span>{" "}
            <span>{relative(each, row)}</span>
          </span>
        )
      );
    },
  });
  const side = (key: "before" | "after"): Column<FunctionChange> => ({
    key,
    title: `Self ${key}`,
    class: "number wide",
    order: (row) => row.self[key],
    cell: (row) => row.self[key] > 0 && comparison.amount(row.self[key]),
  });
  const name: Column<FunctionChange> = {
    key: "name",
    title: "Function",
    order: ({ fn }) => code.functions[fn].name,
    cell: ({ fn }) => (
      <Link to={focusOn(code.functions[fn], false)}>
        <FunctionName fn={code.functions[fn]} />
      </Link>
    ),
  };
  const columns = [change("self", "Change in self"), side("before"), side("after"), name];
  return (
    <FunctionTable
      functions={comparison.code.functions}
      rows={rows}
      columns={[...columns, change("total", "Change in total")]}
    />
  );
}
