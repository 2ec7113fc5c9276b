/** Turns a flame graph over, and shows what it is focused on or zoomed into. */

import type { Fn } from "../data/code";
import { useRouter } from "../state/route";
import { Choice, Switch } from "../ui/controls";
import { useKeys } from "../ui/keys";
import { Link } from "../ui/links";
import type { Subject } from "./runs";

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

export function CompactSwitch({ subject }: { subject: Subject }) {
  const { route, go } = useRouter();
  if (route.invert || !subject.has.includes(true)) return null;
  return (
    <Switch
      on={!route.spread}
      set={(on) => go({ spread: !on })}
      title={`Frames that only lead to ${subject.name} share one row`}
    >
      Compact
    </Switch>
  );
}
