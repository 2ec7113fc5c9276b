/** The sidebar's memory and collections, and the lines that retain memory. */

import { useMemo } from "preact/hooks";
import { extents, type Pauses, pauses } from "../analysis/memory";
import type { RecordingData } from "../data/document";
import { useSession } from "../state/session";
import { meter } from "../ui/bars";
import { amountText, duration, integer, label } from "../ui/format";
import { Link, sourceOf } from "../ui/links";

const size = (bytes: number) => amountText(bytes, "bytes");

export function pausesText(each: Pauses, { collectionKinds }: RecordingData): string {
  const count = `${each.estimated ? "about " : ""}${integer(each.count)}`;
  const bound = `${duration(each.longest)}${each.largestSum > each.longest ? " or more" : ""}`;
  const longest = each.count > 1 && each.longest ? `, longest ${bound}` : "";
  return `${count} ${collectionKinds[each.kind].name}: ${duration(each.total)}${longest}`;
}

export function Memory() {
  const { recording, slice } = useSession();
  const { data } = recording;
  const { sieve } = slice;
  const [sizes, paused] = useMemo(() => {
    const leading = data.levels.filter((level) => level.leads);
    const thread = sieve.filter.threads.length ? sieve.filter.threads[0] : data.mostPausedThread;
    return [extents(sieve, leading), thread === null ? [] : pauses(sieve, thread)];
  }, [sieve]);
  if (!sizes.length && !paused.length) return null;
  return (
    <section aria-label="Memory">
      <h2>Memory</h2>
      {sizes.map(({ level, start, peak, end }) => (
        <p key={level.gauge} class="small">
          <span class="muted">{level.name}</span> {size(start)} to {size(end)}
          {peak > Math.max(start, end) && `, peak ${size(peak)}`}
        </p>
      ))}
      {paused.map((each) => (
        <p key={each.kind} class="small">
          <span class="muted">GC</span> {pausesText(each, data)}
        </p>
      ))}
      {paused.some((each) => each.estimated) && (
        <p class="muted small">Collections are estimated from samples</p>
      )}
      {paused.length > 0 && data.collectionAdvice && (
        <p class="small warning">{data.collectionAdvice}</p>
      )}
    </section>
  );
}

export function Retainers() {
  const { recording, code, slice } = useSession();
  const { retainers } = recording.data;
  if (!slice.series.isLevel || !retainers.length) return null;
  const largest = Math.max(...retainers.map(({ peak }) => peak));
  return (
    <section aria-label="Trends">
      <h2 title="The most that each line held, and its course over all readings, without filters">
        Trends
      </h2>
      {retainers.map(({ at, peak, trend, grows }, index) => (
        <Link key={index} class="entry" to={sourceOf(code.functions[at.fn], at.line, at.column)}>
          <span class="meter" style={meter(peak, largest)}>
            {size(peak)}
          </span>
          <span>
            <bdi>{label(code.functions[at.fn])}</bdi>{" "}
            <span class={grows ? "caution" : "muted"}>{trend}</span>
          </span>
        </Link>
      ))}
    </section>
  );
}
