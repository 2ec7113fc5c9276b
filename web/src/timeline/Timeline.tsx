/** What each thread did over time. Choosing a range or a thread here filters every view. */

import { Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Stall } from "../data/document";
import { runningSum } from "../data/payload";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { Legend, Swatch } from "../ui/bars";
import { useSize } from "../ui/canvas";
import { label } from "../ui/format";
import { statePart } from "../ui/palette";
import { ClockAxis, Coverage, Gaps } from "../windows/strips";
import { BIN_WIDTH, bandsOf, binSamples } from "./bins";
import { MemoryStrip, memoryParts } from "./MemoryStrip";
import { useRange } from "./range";
import { StallStrip } from "./StallStrip";
import { binStates } from "./states";
import { Activity, Axis, type Mark, Marks, xOf } from "./strips";
import { type Group, groupThreads, parentName, type Track } from "./tracks";

export function Timeline() {
  const { route, go } = useRouter();
  const { recording, code, slice, series } = useSession();
  const { data } = recording;
  const { windows } = data;
  const [all, setAll] = useState(false);
  const [area, { width }] = useSize<HTMLDivElement>();
  const span = route.window ?? recording.span;
  const scale = { span, width };
  const { range, handlers } = useRange(
    recording.span,
    () => (area.current as Element).getBoundingClientRect(),
    windows,
  );

  const groups = useMemo(
    () => groupThreads(slice.sieve, series, all),
    [series, route.endpoint, route.request, all],
  );
  const tracks = groups.flatMap((group) => group.tracks);
  const apart = new Set(tracks.flatMap(({ threads }) => (threads.length === 1 ? threads : [])));
  const bins = Math.ceil(width / BIN_WIDTH);
  const { bands, ofStack } = useMemo(() => bandsOf(recording, slice.series), [series]);
  const used = useMemo(
    () => new Set(runningSum(slice.series.stackSteps).map((stack) => ofStack[stack])),
    [ofStack],
  );
  const values = useMemo(() => {
    const ofThread = new Int32Array(data.threads.length).fill(-1);
    for (const [index, track] of tracks.entries())
      for (const id of track.threads) ofThread[id] = index;
    const binned = binSamples(slice.sieve, {
      span: width ? span : [0, 0],
      bins,
      bands: bands.length,
      tracks: tracks.length,
      series,
      trackOf: (sample) => ofThread[data.samples.thread[sample]],
      bandOf: (sample) => ofStack[data.samples.stack[sample]],
    });
    return new Map(tracks.map((track, index) => [track, binned[index]]));
  }, [groups, width, ...span]);

  const states = useMemo(() => binStates(recording, apart, span, bins), [groups, width, ...span]);
  const stateParts = data.states.map((state) => statePart(state));
  // All of them under any filter: a request is also held up by stalls in which it does not run.
  const stalls = useMemo(() => {
    const of = (track: Track) => data.stalls.filter(({ thread }) => track.threads.includes(thread));
    return new Map(tracks.map((track) => [track, of(track)]));
  }, [groups]);

  const marks = useMemo(() => {
    const byProcess = data.processes.map((): Mark[] => []);
    data.deopts.site.forEach((id: number, i: number) => {
      const site = data.sites[id];
      if (!site.notable && !route.routine) return;
      const isOpen = route.view === "deopts" && id === route.site;
      byProcess[data.deopts.process[i]].push({
        time: data.deopts.time[i],
        colour: isOpen ? "accent" : site.notable ? "deopt" : "muted",
        rank: isOpen ? 2 : +site.notable,
        text: () => `${label(code.functions[site.fn])} deoptimized: ${site.reason}`,
        open: () => go({ view: "deopts", site: id, search: "" }),
      });
    });
    return groups.map((group) => group.processes.flatMap((process) => byProcess[process]));
  }, [groups, route.routine, route.view, route.site]);

  const isChosen = (track: Track) => track.threads.some((id) => route.threads.includes(id));
  const hasMore = useMemo(
    () => apart.size < tracks.length || data.stretches.thread.some((id) => !apart.has(id)),
    [groups],
  );
  const isTall = ({ threads }: Track, rank: number) =>
    threads[0] === data.mainThread || (!rank && threads.length === 1 && groups.length <= 2);
  const measured = useMemo(() => {
    const threads = [...data.levels.map(({ thread }) => thread), ...data.collections.thread];
    return new Set(threads.map((id) => data.threads[id].process));
  }, [data]);
  // A row for each of many processes would crowd out the samples.
  const hasMemory = (group: Group) =>
    group.processes.length === 1 &&
    measured.has(group.processes[0]) &&
    (all ||
      groups.indexOf(group) < 1 ||
      data.levels.some(
        (each) => each.leads && data.threads[each.thread].process === group.processes[0],
      ));
  const edge = (time: number) => `${Math.min(Math.max(xOf(scale, time), 0), width)}px`;
  return (
    <section class="timeline" aria-label="Timeline">
      <div class="tracks">
        <div class="grid" {...handlers}>
          <span>
            {(all || hasMore) && (
              <button type="button" class="plain" onClick={() => setAll(!all)}>
                {all ? "Fewer threads" : "All threads"}
              </button>
            )}
          </span>
          {windows ? <ClockAxis windows={windows} {...scale} /> : <Axis {...scale} />}
          {windows && windows.count > 1 && <Coverage windows={windows} {...scale} />}
          {groups.map((group, index) => (
            <Fragment key={group.processes[0]}>
              <TrackName
                track={group}
                class={group.tracks.length === 1 ? "process alone" : "process"}
              />
              <Marks marks={marks[index]} {...scale} />
              {group.tracks.map((track, rank) => (
                <Fragment key={track.threads[0]}>
                  {group.tracks.length > 1 && <TrackName track={track} class="thread" />}
                  <div class={route.threads.length && !isChosen(track) ? "lane off" : "lane"}>
                    {!!stalls.get(track)?.length && (
                      <StallStrip stalls={stalls.get(track) as Stall[]} {...scale} />
                    )}
                    <Activity
                      width={width}
                      height={isTall(track, rank) ? 34 : 18}
                      bands={bands}
                      values={values.get(track) as Float32Array}
                    />
                    {states.has(track.threads[0]) && (
                      <div class="states">
                        <Activity
                          width={width}
                          height={isTall(track, rank) ? 10 : 6}
                          bands={stateParts}
                          values={states.get(track.threads[0]) as Float32Array}
                        />
                      </div>
                    )}
                  </div>
                </Fragment>
              ))}
              {hasMemory(group) && <MemoryStrip process={group.processes[0]} {...scale} />}
            </Fragment>
          ))}
          <div class="area" ref={area}>
            {windows && <Gaps windows={windows} {...scale} />}
            {range && (
              <div class="range" style={{ left: edge(range[0]), "--right": edge(range[1]) }} />
            )}
          </div>
        </div>
      </div>
      <Legend parts={bands.filter((_, band) => used.has(band))}>
        <span class="hint">Drag to choose a time</span>
        {marks.some((each) => each.length) && <span class="deopt-sign">deopt</span>}
        {data.stalls.length > 0 && (
          <span>
            <Swatch colour="stall" />
            stall
          </span>
        )}
        {groups.some(hasMemory) && (
          <Legend parts={memoryParts(data)}>
            <span class="muted lead">Memory:</span>
          </Legend>
        )}
        {states.size > 0 && (
          <Legend parts={stateParts}>
            <span class="muted lead">Lower strip:</span>
          </Legend>
        )}
      </Legend>
    </section>
  );
}

function TrackName({ track, class: kind }: { track: Track | Group; class: string }) {
  const { route, go } = useRouter();
  const { recording, amount } = useSession();
  const [process, another] = "processes" in track ? track.processes : [];
  const parent =
    process !== undefined && another === undefined && parentName(recording.data, process);
  const chosen = new Set(route.threads);
  const on = track.threads.length > 0 && track.threads.every((id) => chosen.has(id));
  const choose = ({ shiftKey }: MouseEvent) => {
    const others = route.threads.filter((id) => !track.threads.includes(id));
    if (shiftKey) go({ threads: on ? others : [...others, ...track.threads] });
    else go({ threads: on && !others.length ? [] : track.threads });
  };
  return (
    <button
      type="button"
      class={kind}
      aria-pressed={on}
      title={`Show only ${track.name}${parent ? `, started by ${parent}` : ""}. With Shift, add it.`}
      onClick={choose}
    >
      <span class="track-name">
        <bdi>{track.name}</bdi>
      </span>{" "}
      <span class="muted">{amount(track.chosen)}</span>
    </button>
  );
}
