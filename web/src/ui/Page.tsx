/** The frame of either kind of report: the header, the sidebar and the help. */

import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { NO_FILTER } from "../analysis/sieve";
import { useRouter, type View } from "../state/route";
import { ThemeContext, useTheme } from "../state/theme";
import { useKeys } from "./keys";
import { Link } from "./links";

const SHORTCUTS = [
  ["1 2 3 4 5 6", "Choose a view"],
  ["m", "Show the next metric"],
  ["/", "Search"],
  ["↑ ↓ ← →", "Move among frames, functions, lines with time or deopts"],
  ["Enter", "Zoom into the frame, or go to the next match"],
  ["Esc", "Undo zoom, then focus, selection and filters"],
  ["f", "Focus on the selected function"],
  ["s", "Show its source"],
  ["i", "Invert the flame graph"],
  ["c", "Colour by owner or by tier"],
  ["d r n v", "Show or fold dependencies, runtime, native code, internals"],
  ["[ ]", "Move the time range"],
  ["+ -", "Narrow or widen it"],
  ["b", "Show or hide the sidebar"],
  ["t", "Light or dark"],
];

interface Props {
  title: string;
  fullTitle?: string;
  facts: string[];
  /** Stands before the facts, and changes what they are of. */
  control?: ComponentChildren;
  sidebar: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, fullTitle = title, facts, control, sidebar, children }: Props) {
  const [theme, switchTheme] = useTheme();
  const [wide, setWide] = useState(false);
  const help = useRef<HTMLDialogElement>(null);
  const showHelp = () => help.current?.showModal();
  useKeys({ t: switchTheme, b: () => setWide(!wide), "?": showHelp });
  useEffect(() => {
    document.title = `${title} · truestack`;
  }, [title]);
  return (
    <ThemeContext.Provider value={theme}>
      <header>
        <span class="brand">truestack</span>
        <h1 title={fullTitle}>{title}</h1>
        {control}
        <span class="facts">{facts.join(" · ")}</span>
        <button type="button" aria-pressed={!wide} onClick={() => setWide(!wide)}>
          Sidebar
        </button>
        <button type="button" onClick={switchTheme}>
          {theme === "dark" ? "Light" : "Dark"}
        </button>
        <button type="button" onClick={showHelp}>
          Keys
        </button>
      </header>
      <div class="columns">
        {!wide && <aside>{sidebar}</aside>}
        <main>{children}</main>
      </div>
      <dialog ref={help} aria-label="Keys">
        <h2>Keys</h2>
        <dl>
          {SHORTCUTS.map(([keys, action]) => (
            <div key={keys}>
              <dt>
                {keys.split(" ").map((key) => (
                  <kbd key={key}>{key}</kbd>
                ))}
              </dt>
              <dd>{action}</dd>
            </div>
          ))}
        </dl>
        <form method="dialog">
          <button type="submit">Close</button>
        </form>
      </dialog>
    </ThemeContext.Provider>
  );
}

export function Tabs({ tabs }: { tabs: [view: View, title: string, count?: number][] }) {
  const { route, go } = useRouter();
  useKeys(Object.fromEntries(tabs.map(([view], index) => [index + 1, () => go({ view })])));
  return (
    <nav aria-label="Views">
      {tabs.map(([view, title, count]) => (
        <Link key={view} to={{ view }} aria-current={view === route.view}>
          {title}
          {!!count && <span class="count">{count}</span>}
        </Link>
      ))}
    </nav>
  );
}

/** Escape undoes the narrowest of the choices that have been made. */
export function useEscape(): void {
  const { route, go } = useRouter();
  useKeys({
    Escape() {
      const inFlame = route.view === "flame";
      if (inFlame && route.zoom.length) go({ zoom: [] });
      else if (inFlame && route.focus !== null) go({ focus: null });
      else if (route.only) go({ only: null });
      else if (route.fn !== null) go({ fn: null });
      else go({ ...NO_FILTER, window: null, search: "" });
    },
  });
}
