/** The report of one recording. */

import type { RecordingData } from "../data/document";
import type { Recording } from "../data/recording";
import { useRouter, type View } from "../state/route";
import { SessionContext, useNewSession } from "../state/session";
import { Filters } from "../timeline/Filters";
import { Timeline } from "../timeline/Timeline";
import { counted, duration, integer } from "../ui/format";
import { useKeys } from "../ui/keys";
import { focusOn, sourceOf } from "../ui/links";
import { Page, Tabs, useEscape } from "../ui/Page";
import { DeoptsView } from "./DeoptsView";
import { Details } from "./Details";
import { FlameView } from "./FlameView";
import { FunctionSearch } from "./FunctionSearch";
import { FunctionsView } from "./FunctionsView";
import { PackagesView } from "./PackagesView";
import { RoutesView } from "./RoutesView";
import { Sidebar } from "./Sidebar";
import { SourceView } from "./SourceView";
import { ChosenStall } from "./Stalls";
import { EventChoice, MetricSwitch } from "./series";

const VIEWS = {
  flame: FlameView,
  functions: FunctionsView,
  source: SourceView,
  deopts: DeoptsView,
  routes: RoutesView,
  packages: PackagesView,
};

const ROUTES_TAB: [View, string] = ["routes", "Routes"];
const PACKAGES_TAB: [View, string] = ["packages", "Packages"];
const WITH_DRAWER: View[] = ["flame", "functions", "source"];

export function RecordingPage({ recording }: { recording: Recording }) {
  const { route, go } = useRouter();
  const session = useNewSession(recording, route);
  const { data } = recording;
  const { slice, selected } = session;
  useEscape();
  useKeys({
    s: () => selected?.line && go(sourceOf(selected)),
    f: () => selected && go(focusOn(selected, route.invert)),
  });

  const Shown = VIEWS[route.view];
  const needsSamples = route.view === "flame" || route.view === "functions";
  const hasTimeline = recording.span[1] - recording.span[0] > 1 || data.threads.length > 1;
  const facts = [
    counted(slice.samples, slice.noun),
    slice.series.unit !== "count" &&
      slice.weight &&
      `${session.amount(slice.weight)} ${slice.series.isCpuTime ? "sampled" : `of ${slice.series.whole}`}`,
    ...runFacts(data),
  ];
  return (
    <SessionContext.Provider value={session}>
      <Page
        title={title(data)}
        fullTitle={data.run.command.join(" ")}
        facts={facts.filter(Boolean) as string[]}
        control={<MetricSwitch />}
        sidebar={<Sidebar />}
      >
        {hasTimeline && <Timeline />}
        <ChosenStall />
        <div class="tabs">
          <Tabs
            tabs={[
              ["flame", "Flame graph"],
              ["functions", "Functions"],
              ["source", "Source"],
              ["deopts", "Deopts", slice.sites.filter(({ site }) => site.notable).length],
              ...(data.routes.length > 1 ? [ROUTES_TAB] : []),
              ...(data.packages.length > 1 || data.loads.parent.length ? [PACKAGES_TAB] : []),
            ]}
          />
          <Filters />
          <EventChoice />
          <FunctionSearch />
        </div>
        {needsSamples && !slice.weight ? (
          <p class="empty">
            {recording.time.length
              ? `No ${slice.noun}s ${slice.sieve.picksWork ? "pass these filters" : "in the chosen time and threads"}.`
              : "This profile has no samples. The program may have ended at once, or only waited."}
          </p>
        ) : (
          <Shown />
        )}
        {selected && WITH_DRAWER.includes(route.view) && (
          <Details key={selected.id} fn={selected} />
        )}
      </Page>
    </SessionContext.Provider>
  );
}

function title({ run, processes }: RecordingData): string {
  const words = run.command.map((word) => word.replace(/^\/\S*\/(?=[^/\s]+$)/, ""));
  return words.join(" ") || processes[0]?.name || "Profile";
}

function ending(status: number): string {
  return status < 0 ? `killed by signal ${-status}` : `exit status ${status}`;
}

function runFacts({ run }: RecordingData) {
  return [
    run.wall_ns && `${duration(run.wall_ns)} elapsed`,
    run.rate_hz ? `${run.sampler} at ${integer(run.rate_hz)} Hz` : run.sampler,
    run.exit_status && ending(run.exit_status),
  ];
}
