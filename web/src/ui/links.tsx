/** Links to other states of the page. */

import type { ComponentChildren } from "preact";
import type { SubsetName } from "../analysis/subsets";
import type { Fn } from "../data/code";
import { type Route, useRouter } from "../state/route";
import { Swatch } from "./bars";
import { placeText, shortPlace } from "./format";

interface LinkProps {
  to: Partial<Route>;
  class?: string;
  title?: string;
  "aria-current"?: boolean;
  "aria-label"?: string;
  children: ComponentChildren;
}

export function Link({ to, ...rest }: LinkProps) {
  return <a href={useRouter().href(to)} {...rest} />;
}

/** Selects a function, and has the source view follow it if it has any source. */
export function selecting(fn: Fn | undefined): Partial<Route> {
  if (!fn?.line) return { fn: fn?.id ?? null };
  return { fn: fn.id, file: fn.file, line: null, column: null };
}

/** Without a line, the source view finds the function's hottest. */
export function sourceOf(fn: Fn, line = 0, column = 0): Partial<Route> {
  return { view: "source", fn: fn.id, file: fn.file, line: line || null, column: column || null };
}

export function focusOn(fn: Fn, invert: boolean): Partial<Route> {
  return { view: "flame", ...selecting(fn), focus: fn.id, invert, zoom: [] };
}

export function flameOf(only: SubsetName): Partial<Route> {
  return { view: "flame", only, focus: null, fn: null, zoom: [], search: "" };
}

export function FunctionName({ fn }: { fn: Fn }) {
  return (
    <span class="function" title={`${fn.name}\n${placeText(fn.path, fn.line, fn.column)}`}>
      <Swatch colour={fn.owner} />
      <bdi class="name">{fn.name}</bdi> <bdi class="place">{shortPlace(fn)}</bdi>
    </span>
  );
}
