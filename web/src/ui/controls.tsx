/** Switches, choices and the search box. */

import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { searchProblem } from "../analysis/search";
import { useRouter } from "../state/route";
import { useKeys } from "./keys";

interface SwitchProps {
  on: boolean;
  set(on: boolean): void;
  title: string;
  children: ComponentChildren;
}

export function Switch({ on, set, title, children }: SwitchProps) {
  return (
    <label class="switch" title={title}>
      <input type="checkbox" checked={on} onChange={() => set(!on)} />
      {children}
    </label>
  );
}

interface ChoiceProps<Value> {
  name: string;
  value: Value;
  choices: [Value, string][];
  set(value: Value): void;
}

export function Choice<Value>({ name, value, choices, set }: ChoiceProps<Value>) {
  return (
    <fieldset class="choice" aria-label={name}>
      {choices.map(([choice, text]) => (
        <button
          key={text}
          type="button"
          aria-pressed={choice === value}
          onClick={() => set(choice)}
        >
          {text}
        </button>
      ))}
    </fieldset>
  );
}

export function Search({ result }: { result: string }) {
  const { route, go } = useRouter();
  const input = useRef<HTMLInputElement>(null);
  const problem = searchProblem(route.search);
  useKeys({ "/": () => input.current?.select() });
  return (
    <search>
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder="Search names and files"
        title="A name, file:line, any text of a name or path, or a /regular expression/"
        spellcheck={false}
        value={route.search}
        onInput={({ currentTarget: { value } }) =>
          go({ search: value }, route.search ? "replace" : undefined)
        }
        onKeyDown={({ key, currentTarget }) => {
          if (key === "Escape") go({ search: "" });
          if (key === "Escape" || key === "Enter") currentTarget.blur();
        }}
      />
      <output class={problem ? "caution" : undefined} title={problem ?? undefined}>
        {problem || result || <kbd>/</kbd>}
      </output>
    </search>
  );
}
