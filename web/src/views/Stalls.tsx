/** Stalls in words: the list in the sidebar, and the one that the filters show. */

import { useState } from "preact/hooks";
import { ALL_WORK } from "../analysis/sieve";
import type { RecordingData, Stall } from "../data/document";
import { type Route, useRouter } from "../state/route";
import { showingMetric, useSession } from "../state/session";
import { meter } from "../ui/bars";
import { duration, integer, label, placeText, shortPath } from "../ui/format";
import { Link, sourceOf } from "../ui/links";
import { momentText } from "../windows/data";

const LISTED = 5;

export function showingStall(data: RecordingData, stall: Stall): Partial<Route> {
  const { range, thread, metric } = stall;
  const shown = { range, threads: [thread], window: null, focus: null };
  return { ...showingMetric(data, metric), ...ALL_WORK, ...shown };
}

const isShown = ({ range, thread }: Stall, route: Route) =>
  range.join() === route.range?.join() && route.threads.join() === String(thread);

export function StallText({ stall }: { stall: Stall }) {
  const { recording, code } = useSession();
  const fn = code.functions[stall.at?.fn ?? -1];
  const line = stall.at?.line ?? 0;
  return (
    <>
      <b>Stall of {duration(stall.length)}</b> at {momentText(recording.data.windows, stall.time)}
      {fn && (
        <>
          {stall.unsure ? ", perhaps in " : " in "}
          <Link to={sourceOf(fn, line)}>
            <bdi class="name">{fn.name}</bdi> <bdi>{placeText(shortPath(fn.path), line)}</bdi>
          </Link>
        </>
      )}
      {stall.remarks.map((remark) => (
        <span key={remark}>
          {" · "}
          <bdi>{remark}</bdi>
        </span>
      ))}
    </>
  );
}

export function ChosenStall() {
  const { route } = useRouter();
  const stall = useSession().slice.stalls.find((each) => isShown(each, route));
  if (!stall) return null;
  return (
    <section class="chosen-stall" aria-label="Stall">
      <StallText stall={stall} />
    </section>
  );
}

export function StallList() {
  const { route } = useRouter();
  const { recording, code, slice } = useSession();
  const [room, setRoom] = useState(LISTED);
  const { stalls } = slice;
  if (!stalls.length) return null;
  return (
    <section aria-label="Stalls">
      <h2 title="Turns of an event loop in which it could serve nothing else">Stalls</h2>
      {stalls.slice(0, room).map((stall) => (
        <Link
          key={`${stall.thread} ${stall.time}`}
          class="entry"
          to={showingStall(recording.data, stall)}
          aria-current={isShown(stall, route)}
        >
          <span class="meter" style={meter(stall.length, stalls[0].length)}>
            {duration(stall.length)}
          </span>
          <span>
            <bdi>{stall.at ? label(code.functions[stall.at.fn]) : "no one function"}</bdi>
            {stall.unsure && (
              <span class="caution" title="Unsure">
                ?
              </span>
            )}{" "}
            <span class="muted">at {momentText(recording.data.windows, stall.time, 10_000)}</span>
          </span>
        </Link>
      ))}
      {stalls.length > room && (
        <button type="button" class="more" onClick={() => setRoom(10 * room)}>
          and {integer(stalls.length - room)} more
        </button>
      )}
    </section>
  );
}
