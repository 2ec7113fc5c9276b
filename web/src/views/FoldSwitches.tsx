import type { Fold } from "../data/recording";
import { useRouter } from "../state/route";
import { Switch } from "../ui/controls";
import { useKeys } from "../ui/keys";

const SWITCHES: [fold: Fold, key: string, title: string, hint: string][] = [
  ["dependencies", "d", "Dependencies", "Installed packages"],
  ["runtime", "r", "Runtime", "The runtime's own library and builtins"],
  ["native", "n", "Native", "Native and kernel code"],
];

/** Chooses the frames that are shown. The time of the others goes to their callers. */
export function FoldSwitches() {
  const { route, go } = useRouter();
  const flip = (fold: Fold) => {
    const others = route.fold.filter((each) => each !== fold);
    go({ fold: others.length < route.fold.length ? others : [...others, fold], zoom: [] });
  };
  const flipInternals = () => go({ internals: !route.internals, zoom: [] });
  useKeys({
    ...Object.fromEntries(SWITCHES.map(([fold, key]) => [key, () => flip(fold)])),
    v: flipInternals,
  });
  return (
    <div class="switches">
      <span class="muted">Show</span>
      {SWITCHES.map(([fold, key, title, hint]) => (
        <Switch
          key={fold}
          on={!route.fold.includes(fold)}
          set={() => flip(fold)}
          title={`${hint} (${key}). When off, their time goes to their callers.`}
        >
          {title}
        </Switch>
      ))}
      <Switch
        on={route.internals}
        set={flipInternals}
        title="The engine's machinery, and the frames by which threads start (v)"
      >
        Internals
      </Switch>
    </div>
  );
}
