/** The windows in the chosen time, each with a way to see it in full. */

import { useState } from "preact/hooks";
import { NO_FILTER } from "../analysis/sieve";
import type { RecordingData } from "../data/document";
import type { Route } from "../state/route";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { counted, duration, integer } from "../ui/format";
import { Link } from "../ui/links";
import { hasServices, momentText, spanText, stepText, type WindowRow, type Windows } from "./data";

const LISTED = 4;

export function WindowList({ windows }: { windows: Windows }) {
  const { route } = useRouter();
  const [room, setRoom] = useState(LISTED);
  const [from, to] = route.range ?? windows.span;
  // Sums are of the windows that start in a step, and the first may start before the span.
  const isChosen = ({ span }: WindowRow) =>
    span[0] < to && (windows.sums ? Math.max(span[0], 0) >= from : span[1] > from);
  const rows = windows.listed
    .filter(isChosen)
    .sort(
      (a, b) =>
        +!a.payload - +!b.payload || b.longestStall - a.longestStall || b.sampled - a.sampled,
    );
  return (
    <section aria-label="Windows">
      <h2>Windows</h2>
      {route.open && <a href="#all">← All windows</a>}
      <p class="muted small">
        {windows.count === 1
          ? origin(windows.listed[0], true)
          : `${counted(windows.count, "window")} of ${counted(windows.hosts, "host")}`}
        , {spanText(windows, windows.span)}.
        {windows.sums &&
          ` Samples are summed in steps of ${stepText(windows.sums)}. These are the busiest windows, and those with the longest stalls:`}
      </p>
      {windows.count > 1 &&
        rows.slice(0, room).map((row) => <Entry key={row.id} windows={windows} row={row} />)}
      {rows.length > room && (
        <button type="button" class="more" onClick={() => setRoom(10 * room)}>
          and {integer(rows.length - room)} more
        </button>
      )}
    </section>
  );
}

function origin({ host, service, version }: WindowRow, withService: boolean): string {
  const what = [withService && service, version].filter(Boolean).join(" ");
  return what ? `${host} (${what})` : host;
}

function Entry({ windows, row }: { windows: Windows; row: WindowRow }) {
  const { data } = useSession().recording;
  const text = (
    <span>
      <bdi>{origin(row, hasServices(windows))}</bdi> {momentText(windows, row.span[0])}{" "}
      <span class="muted small cost">
        {duration(row.sampled)} of CPU
        {row.longestStall > 0 && `, a stall of ${duration(row.longestStall)}`}
      </span>
    </span>
  );
  if (!windows.sums)
    return (
      <Link class="window" to={showingWindow(data, row)}>
        {text}
      </Link>
    );
  // Nothing else of the address may stay, as its numbers are of this page's functions.
  if (row.payload)
    return (
      <a class="window" href={`#${new URLSearchParams({ open: row.id })}`}>
        {text}
      </a>
    );
  return (
    <details class="window">
      <summary>{text}</summary>
      <p class="muted small">This page has only its sums. For all of it, run</p>
      <code>{row.command}</code>
    </details>
  );
}

function showingWindow(data: RecordingData, { span, host, service }: WindowRow): Partial<Route> {
  const threads = data.threads.flatMap(({ process }, id) =>
    data.processes[process].host === host && data.windows?.services[process] === service
      ? [id]
      : [],
  );
  const some = threads.length < data.threads.length ? threads : [];
  return { ...NO_FILTER, range: span, window: span, threads: some };
}
