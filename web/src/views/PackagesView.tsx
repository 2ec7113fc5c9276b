/** The table of packages beside the tree of what loaded what, and the heaviest in the sidebar. */

import { useMemo } from "preact/hooks";
import type { PackageCost, PackagePart } from "../analysis/packages";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { meter } from "../ui/bars";
import { percent } from "../ui/format";
import { flameOf, Link } from "../ui/links";
import { type Column, Table } from "../ui/Table";
import { Amount } from "./FunctionsView";
import { LoadTree } from "./LoadTree";

const LISTED = 5;

const figure = (part: PackagePart, title: string, hint: string): Column<PackageCost> => ({
  key: part,
  title,
  hint,
  class: "amount",
  order: (row) => row[part],
  cell: (row) =>
    row[part] > 0 && (
      <Link to={flameOf([part, row.id])} title="Show this as a flame graph">
        <Amount weight={row[part]} />
      </Link>
    ),
});

const COLUMNS: Column<PackageCost>[] = [
  figure("self", "Self", "In its code, the runtime code that this calls, and its compiling"),
  figure("total", "Total", "With all else that it calls or loads"),
  figure("load", "Loading", "Reading, compiling and running the top level of its modules"),
  {
    key: "name",
    title: "Package",
    order: (row) => row.name,
    cell: ({ name }) => (
      <span class="function" title={name}>
        <bdi>{name}</bdi>
      </span>
    ),
  },
];

export function PackagesView() {
  const { search, only } = useRouter().route;
  const { slice } = useSession();
  const rows = useMemo(
    () =>
      slice.packages.filter(({ name }) => name.toLowerCase().includes(search.trim().toLowerCase())),
    [slice, search],
  );
  return (
    <div class="packages">
      <Table
        rows={rows}
        columns={COLUMNS}
        idOf={(row) => row.id}
        selected={only?.[0] === "total" ? only[1] : null}
        choosing={(row) => ({ only: ["total", row.id] })}
        empty={search ? "No package matches." : "No package is in these samples."}
      />
      <LoadTree />
    </div>
  );
}

export function HeaviestPackages() {
  const { slice, amount } = useSession();
  const rows = slice.packages.filter((row) => row.self > 0);
  if (!rows.length) return null;
  return (
    <section aria-label="Packages">
      <h2>Packages</h2>
      {rows.slice(0, LISTED).map(({ id, name, self, load }) => (
        <Link
          key={id}
          class="entry"
          to={flameOf(["self", id])}
          title={`${name}: ${percent(self, slice.busy)}`}
        >
          <span class="meter" style={meter(self, slice.busy)}>
            {amount(self)}
          </span>
          <span>
            <bdi>{name}</bdi> {load > 0 && <span class="muted">{amount(load)} loading</span>}
          </span>
        </Link>
      ))}
      {rows.length > LISTED && (
        <Link class="small" to={{ view: "packages" }}>
          and {rows.length - LISTED} more
        </Link>
      )}
    </section>
  );
}
