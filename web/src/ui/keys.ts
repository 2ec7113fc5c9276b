/** Shortcuts of one key. */

import { useLayoutEffect } from "preact/hooks";

export type Bindings = Record<string, () => unknown>;

export function press(bindings: Bindings, event: KeyboardEvent): void {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (modified || event.defaultPrevented || !Object.hasOwn(bindings, event.key)) return;
  event.preventDefault();
  bindings[event.key]();
}

/** Binds keys for the whole page, except while text is typed or a dialog is open. */
export function useKeys(bindings: Bindings): void {
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => {
      const busy = (event.target as Element).closest("input[type=search], select, dialog");
      if (!busy) press(bindings, event);
    };
    document.addEventListener("keydown", listener);
    return () => document.removeEventListener("keydown", listener);
  });
}
