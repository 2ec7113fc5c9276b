/** Shortcuts of one key. */

import { useLayoutEffect } from "preact/hooks";

export type Bindings = Record<string, () => unknown>;

export function press(bindings: Bindings, event: KeyboardEvent): void {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (modified || event.defaultPrevented || !Object.hasOwn(bindings, event.key)) return;
  event.preventDefault();
  bindings[event.key]();
}

/** Whether the element with the focus has its own use for a key. */
function isTaken({ target, key }: KeyboardEvent): boolean {
  const users = key === "Enter" ? "a, button, summary" : "input[type=search]";
  return !!(target as Element).closest(`${users}, select, dialog`);
}

/** Binds keys for the whole page. Enter in the search box is among them. */
export function useKeys(bindings: Bindings): void {
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => isTaken(event) || press(bindings, event);
    document.addEventListener("keydown", listener);
    return () => document.removeEventListener("keydown", listener);
  });
}
