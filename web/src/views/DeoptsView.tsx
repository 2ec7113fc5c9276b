/** Deopt sites, costliest first. */

import { useLayoutEffect, useRef } from "preact/hooks";
import { sum } from "../analysis/weights";
import type { Site } from "../data/document";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { meter } from "../ui/bars";
import { Switch } from "../ui/controls";
import { counted, duration, integer, label, placeText, shortPath, times } from "../ui/format";
import { useKeys } from "../ui/keys";
import { Link } from "../ui/links";
import { DeoptDetails } from "./DeoptDetails";

const LISTED = 1000;

export function DeoptsView() {
  const { route, go } = useRouter();
  const { recording, code, slice, matches, share } = useSession();
  const found = (site: Site) =>
    !matches ||
    [site, ...site.stack].some(({ fn }) => matches[fn]) ||
    site.reason.toLowerCase().includes(route.search.toLowerCase());
  const sites = slice.sites.filter(({ site }) => (route.routine || site.notable) && found(site));
  const current = sites.find(({ id }) => id === route.site) ?? sites[0];
  const step = (by: number) => {
    const next = sites[sites.indexOf(current) + by];
    if (next) go({ site: next.id }, "replace");
  };
  useKeys({ ArrowDown: () => step(1), ArrowUp: () => step(-1) });
  const list = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [current?.id]);

  if (!recording.data.run.deopts_logged && !recording.data.sites.length) {
    return (
      <p class="empty">This recording did not log deopts, so it cannot tell if there were any.</p>
    );
  }
  const cost = sum(sites.map((each) => each.cost ?? 0));
  const others = slice.sites.filter(({ site }) => !site.notable).length;
  return (
    <>
      <div class="toolbar">
        <span class="muted">
          {counted(sum(sites.map(({ count }) => count)), "deopt")} at{" "}
          {counted(sites.length, "site")}
          {cost > 0 && ` cost about ${duration(cost)} (${share(cost)})`}
        </span>
        <div class="switches">
          <Switch
            on={route.routine}
            set={(routine) => go({ routine })}
            title="Normal steps of tiering up, and deopts in the runtime's own code"
          >
            Routine and runtime deopts ({integer(others)})
          </Switch>
        </div>
      </div>
      {current ? (
        <div class="deopts">
          <nav aria-label="Deopt sites" ref={list}>
            {sites.slice(0, LISTED).map(({ id, site, count, cost }) => (
              <Link key={id} to={{ site: id }} aria-current={id === current.id}>
                <span class="meter" style={meter(cost ?? 0, sites[0].cost ?? 0)}>
                  {cost ? duration(cost) : "–"}
                </span>
                <span>
                  <bdi class="name">{label(code.functions[site.fn])}</bdi>{" "}
                  {site.loop && <span class="badge alarm">loop</span>}
                </span>
                <span class="muted">{count ? `${integer(count)}×` : times(count)}</span>
                <span class="muted">
                  {site.reason}
                  {site.stack.slice(0, 1).map(({ fn, line }) => (
                    <> · {placeText(shortPath(code.functions[fn].path), line)}</>
                  ))}
                </span>
              </Link>
            ))}
            {sites.length > LISTED && <p class="empty">Search to find the others.</p>}
          </nav>
          <DeoptDetails key={current.id} cost={current} />
        </div>
      ) : (
        <p class="empty">No deopts to show.</p>
      )}
    </>
  );
}
