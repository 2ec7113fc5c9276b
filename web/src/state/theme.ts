/** Light or dark: the system's choice, until the reader makes one. */

import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";

export type Theme = "light" | "dark";

export const ThemeContext = createContext<Theme>("light");

const system = matchMedia("(prefers-color-scheme: dark)");

export function useTheme(): [Theme, () => void] {
  const [dark, setDark] = useState(system.matches);
  useEffect(() => {
    const follow = () => setDark(system.matches);
    system.addEventListener("change", follow);
    return () => system.removeEventListener("change", follow);
  }, []);
  const theme = dark ? "dark" : "light";
  // Set while rendering, so that canvases find the new colours when they draw.
  document.documentElement.dataset.theme = theme;
  return [theme, () => setDark(!dark)];
}
