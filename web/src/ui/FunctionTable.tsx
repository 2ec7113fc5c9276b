/** A table whose rows select a function. */

import type { Fn } from "../data/code";
import { useRouter } from "../state/route";
import { selecting } from "./links";
import { type Column, Table } from "./Table";

interface Props<Row> {
  functions: Fn[];
  rows: Row[];
  columns: Column<Row>[];
}

export function FunctionTable<Row extends { fn: number }>({ functions, ...rest }: Props<Row>) {
  return (
    <Table
      {...rest}
      idOf={(row) => row.fn}
      selected={useRouter().route.fn}
      choosing={(row) => selecting(functions[row.fn])}
      empty="No function matches."
    />
  );
}
