/** Turns a flame graph over, and shows what it is focused on or zoomed into. */

import type { Fn } from "../data/code";
import { useRouter } from "../state/route";
import { Choice } from "../ui/controls";
import { useKeys } from "../ui/keys";
import { Link } from "../ui/links";

export function ShapeControls({ functions }: { functions: Fn[] }) {
  const { route, go } = useRouter();
  const focus = functions[route.focus ?? -1];
  const turn = (invert: boolean) => go({ invert, zoom: [] });
  useKeys({ i: () => turn(!route.invert) });
  return (
    <>
      <Choice
        name="Direction"
        value={route.invert}
        set={turn}
        choices={[
          [false, focus ? "Callees" : "Top down"],
          [true, focus ? "Callers" : "Inverted"],
        ]}
      />
      {focus && (
        <Link class="chip" to={{ focus: null, zoom: [] }} title="Show all functions again">
          Focus: <bdi>{focus.name}</bdi>
        </Link>
      )}
      {route.zoom.length > 0 && (
        <Link class="chip" to={{ zoom: [] }} title="Zoom out (Esc)">
          Zoomed
        </Link>
      )}
    </>
  );
}
