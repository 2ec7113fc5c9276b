/** The state of the page, which lives in the URL's fragment so that Back and links work. */

import { createContext } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";
import type { SubsetName } from "../analysis/subsets";
import { FOLDS, type Fold, type Span } from "../data/recording";

export const VIEWS = ["flame", "functions", "source", "deopts", "routes", "packages"] as const;
export type View = (typeof VIEWS)[number];

interface Field<Value> {
  read(text: string): Value;
  /** The default is written as no text. */
  write(value: Value): string;
}

const text: Field<string> = { read: (raw) => raw, write: (value) => value };
const flag: Field<boolean> = { read: (raw) => raw === "1", write: (value) => (value ? "1" : "") };
const index: Field<number | null> = {
  read: (raw) => (/^\d+$/.test(raw) ? Number(raw) : null),
  write: (value) => String(value ?? ""),
};
const indexes: Field<readonly number[]> = {
  read: (raw) => (raw.match(/-?\d+/g) ?? []).map(Number),
  write: (values) => values.join("."),
};
const milliseconds: Field<Span | null> = {
  read(raw) {
    const [from, to] = raw.split("_").map((part) => Math.round(Number(part) * 1000));
    return Number.isFinite(to - from) && from < to ? [from, to] : null;
  },
  write: (span) => span?.map((moment) => Math.round(moment) / 1000).join("_") ?? "",
};
const folds: Field<readonly Fold[]> = {
  read: (raw) => (Object.keys(FOLDS) as Fold[]).filter((fold) => raw.split(".").includes(fold)),
  write: (values) => values.join("."),
};
const subset: Field<SubsetName | null> = {
  read(raw) {
    const [, kind, id] = /^(.+)\.(\d+)$/.exec(raw) ?? [];
    return kind ? [kind, Number(id)] : null;
  },
  write: (name) => name?.join(".") ?? "",
};
const oneOf = <Value extends string>(...choices: Value[]): Field<Value> => ({
  read: (raw) => choices.find((choice) => choice === raw) ?? choices[0],
  write: (value) => (value === choices[0] ? "" : value),
});

const FIELDS = {
  view: oneOf(...VIEWS),
  open: text,
  range: milliseconds,
  window: milliseconds,
  threads: indexes,
  metric: text,
  event: index,
  endpoint: index,
  request: index,
  only: subset,
  fold: folds,
  internals: flag,
  search: text,
  colour: oneOf("owner", "tier"),
  width: oneOf("both", "before", "after"),
  invert: flag,
  spread: flag,
  focus: index,
  zoom: indexes,
  fn: index,
  sort: text,
  file: index,
  line: index,
  column: index,
  site: index,
  routine: flag,
};

export type Route = { [Key in keyof typeof FIELDS]: ReturnType<(typeof FIELDS)[Key]["read"]> };
const fields = Object.entries(FIELDS) as [keyof Route, Field<unknown>][];

function parse(fragment: string): Route {
  const params = new URLSearchParams(fragment.slice(1));
  const values = fields.map(([key, field]) => [key, field.read(params.get(key) ?? "")]);
  return Object.fromEntries(values);
}

function format(route: Route): string {
  const texts = fields.map(([key, field]) => [key, field.write(route[key])]);
  return `#${new URLSearchParams(texts.filter(([, value]) => value))}`;
}

export interface Router {
  route: Route;
  href(change: Partial<Route>): string;
  /** With "replace", as for each key of a search, Back skips the step. */
  go(change: Partial<Route>, how?: "replace"): void;
}

export function useLocation(): Router {
  const [fragment, setFragment] = useState(location.hash);
  useEffect(() => {
    const follow = () => setFragment(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return useMemo(() => {
    const route = parse(fragment);
    return {
      route,
      href: (change) => format({ ...route, ...change }),
      go(change, how) {
        const next = format({ ...parse(location.hash), ...change });
        if (next === (location.hash || "#")) return;
        if (how) location.replace(next);
        else location.hash = next;
        setFragment(location.hash);
      },
    };
  }, [fragment]);
}

export const RouterContext = createContext<Router>(undefined as never);
export const useRouter = () => useContext(RouterContext);
