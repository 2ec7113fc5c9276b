/** One function over the whole run: the tier it ran in, its new code and its deopts. */

import { useMemo } from "preact/hooks";
import { type Fn, tiersByRank } from "../data/code";
import type { Recording, Span } from "../data/recording";
import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { Legend } from "../ui/bars";
import { useSize } from "../ui/canvas";
import { tierPart } from "../ui/palette";
import { BIN_WIDTH, binSamples } from "./bins";
import { Activity, Axis, type Mark, Marks } from "./strips";

interface Props {
  fn: Fn;
  site: number;
  /** The moment of the first deopt to show, which can be before the chosen time. */
  since: number;
}

export function TierHistory({ fn, site, since }: Props) {
  const { route } = useRouter();
  const { recording, code, slice, series } = useSession();
  const { data } = recording;
  const [box, { width }] = useSize<HTMLDivElement>();
  const [from, to] = route.range ?? recording.span;
  const span: Span = [Math.min(from, since), to];
  const tiers = tiersByRank(code);
  const bands = tiers.map((tier) => tierPart(code, tier));
  const processes = useMemo(
    () => new Set(data.deopts.process.filter((_, i) => data.deopts.site[i] === site)),
    [site],
  );

  const values = useMemo(() => {
    const tierOfStack = innermostTiers(recording, fn);
    const tracks = binSamples(slice.sieve, {
      span,
      bins: Math.ceil(width / BIN_WIDTH) || 1,
      bands: bands.length,
      tracks: 1,
      series,
      trackOf: (i) => (processes.has(data.threads[data.samples.thread[i]].process) ? 0 : -1),
      bandOf: (i) => tiers.indexOf(tierOfStack[data.samples.stack[i]]),
    });
    return tracks[0];
  }, [site, width, series, route.endpoint, route.request, ...span]);

  const [compiled, deopted] = useMemo(() => {
    const { compilations, deopts, sites } = data;
    const rises: Mark[] = [];
    compilations.time.forEach((time: number, i: number) => {
      if (compilations.fn[i] !== fn.id || !processes.has(compilations.process[i])) return;
      const { label, colour } = tierPart(code, compilations.tier[i]);
      rises.push({ time, up: true, colour, text: () => `new code from ${label}` });
    });
    const falls: Mark[] = [];
    deopts.time.forEach((time: number, i: number) => {
      const { fn: id, reason } = sites[deopts.site[i]];
      if (id !== fn.id || !processes.has(deopts.process[i])) return;
      const here = deopts.site[i] === site;
      const text = () => `deopt ${here ? "here" : "at another site"}: ${reason}`;
      falls.push({ time, colour: here ? "deopt" : "muted", rank: +here, text });
    });
    return [rises, falls];
  }, [site]);

  return (
    <div class="history" ref={box}>
      <Axis span={span} width={width} />
      <Marks marks={deopted} span={span} width={width} />
      <div class="lane">
        <Activity width={width} height={44} bands={bands} values={values} />
      </div>
      <Marks marks={compiled} span={span} width={width} />
      <Legend parts={bands}>
        <span class="deopt-sign">deopt</span>
        {deopted.some(({ colour }) => colour === "muted") && (
          <span class="muted">▼ at another site</span>
        )}
        {compiled.length > 0 && <span>▲ new code</span>}
      </Legend>
    </div>
  );
}

/** For each distinct stack, the tier of its innermost frame of a function, or 0. */
function innermostTiers(recording: Recording, fn: Fn): Int32Array {
  const { tree, leaf } = recording.stacks("totals", []);
  const tiers = new Int32Array(tree.size);
  for (let node = 1; node < tree.size; node++) {
    const own = tree.code.frames.tier[tree.frame[node]];
    tiers[node] = tree.fn[node] === fn.id ? own : tiers[tree.parent[node]];
  }
  return leaf.map((node) => tiers[node]);
}
