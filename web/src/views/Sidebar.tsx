/** What to read first: findings, how far to trust the stacks, and whose time it is. */

import { useMemo } from "preact/hooks";
import { findings } from "../analysis/findings";
import { threadStates } from "../analysis/wall";
import { ranked, sum } from "../analysis/weights";
import { useSession } from "../state/session";
import { processName, threadName } from "../timeline/tracks";
import { SplitBar, Swatch } from "../ui/bars";
import { counted, duration, percent } from "../ui/format";
import { ownerPart, type Part, statePart, tierParts } from "../ui/palette";
import { WindowList } from "../windows/WindowList";
import { FindingCard, WaitFindingCard } from "./FindingCard";
import { Memory, Retainers } from "./Memory";
import { HeaviestPackages } from "./PackagesView";
import { StallList } from "./Stalls";

export function Sidebar() {
  const { recording, code, slice, amount } = useSession();
  const ofSamples = { whole: slice.busy, amount };
  const { run, owners, windows } = recording.data;
  const found = useMemo(() => findings(slice), [slice]);
  const waiting = [...recording.data.waitFindings, ...recording.data.memoryFindings].map(
    (finding) => <WaitFindingCard key={finding.message} finding={finding} />,
  );
  const byOwner = slice.owners;
  return (
    <>
      {windows && <WindowList windows={windows} />}
      <section aria-label="Findings">
        <h2>Findings</h2>
        {found.map((finding) => (
          <FindingCard key={finding.code} finding={finding} />
        ))}
        {slice.sieve.isOpen && waiting}
        {recording.data.mostlyWaited && (
          <p class="small warning">
            The program mostly waited. Waiting for I/O, timers, other processes or a free CPU is not
            in these figures.
          </p>
        )}
        {!found.length && !(slice.sieve.isOpen && waiting.length) && (
          <p class="muted">Nothing stands out in these {slice.noun}s.</p>
        )}
      </section>
      {slice.samples > 0 && <Certainty />}
      <Retainers />
      <HeaviestPackages />
      <WallTime />
      <StallList />
      <Memory />
      <Remarks title="Warnings" class="warning" texts={run.warnings} />
      {!slice.series.isWaiting && (
        <>
          <Split
            title="Whose code ran"
            parts={ranked(byOwner).map((i) => ownerPart(owners[i], byOwner[i]))}
            {...ofSamples}
          />
          <Split title="In which tier" parts={tierParts(code, slice.tiers)} {...ofSamples} />
        </>
      )}
      {!slice.sieve.isOpen && waiting.length > 0 && (
        <section aria-label="Without filters">
          <h2>Without filters</h2>
          {waiting}
        </section>
      )}
      <Remarks title="Notes" class="muted" texts={run.notes} />
    </>
  );
}

function Certainty() {
  const { recording, code, slice } = useSession();
  const { ends, doubts, samples } = slice;
  const all = sum(ends);
  const { lost } = recording.data.run;
  // A wait is measured, not sampled.
  const isRough = samples < recording.data.fewSamples && !slice.series.isWaiting;
  const reasons = (counts: Float64Array, text: (index: number) => string) =>
    ranked(counts)
      .filter(Boolean)
      .map((index) => `${percent(counts[index], all)} ${text(index)}`);
  const lines = [
    ...reasons(ends, (end) => `truncated: ${recording.data.ends[end]}`),
    ...reasons(doubts, (doubt) => `unsure: ${code.doubts[doubt]}`),
    ...(isRough ? ["Few samples, so shares are rough"] : []),
    ...(lost && !slice.series.isWaiting ? [`${counted(lost, "sample")} lost while recording`] : []),
  ];
  return (
    <section aria-label="Stacks">
      <h2>Stacks</h2>
      <div class="shares">
        <p title="The walk reached the start of the thread">
          <b>{percent(ends[0], all)}</b> whole
        </p>
        <p title="Whole, and with no frame that may be wrong or may hide others">
          <b>{percent(doubts[0], all)}</b> sure
        </p>
      </div>
      {lines.map((line) => (
        <p key={line} class="muted small">
          {line}
        </p>
      ))}
    </section>
  );
}

/** Of the main thread, or of the one that ran for longest where the filters leave that out. */
function WallTime() {
  const { recording, slice } = useSession();
  const { mainThread, states } = recording.data;
  const byThread = useMemo(() => [...threadStates(slice.sieve)], [slice]);
  byThread.sort(
    ([a, its], [b, other]) => +(b === mainThread) - +(a === mainThread) || other[0] - its[0],
  );
  if (!byThread.length) return null;
  const [[id, amounts]] = byThread;
  const { tid, process } = recording.data.threads[id];
  const name = tid ? threadName(recording.data, id) : processName(recording.data, process);
  const parts = states.map((state, index) => statePart(state, amounts[index]));
  return (
    <Split
      title={`Wall time of ${name}`}
      parts={parts.filter((part) => part.weight > 0)}
      whole={sum(amounts)}
      amount={duration}
    />
  );
}

interface SplitProps {
  title: string;
  parts: Part[];
  whole: number;
  amount(weight: number): string;
}

function Split({ title, parts, whole, amount }: SplitProps) {
  if (!parts.length) return null;
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      <SplitBar parts={parts} />
      {parts.map(({ label, colour, weight }) => (
        <p key={label} class="share">
          <Swatch colour={colour} />
          <span>{label}</span> <span class="muted">{amount(weight)}</span>{" "}
          <span>{percent(weight, whole)}</span>
        </p>
      ))}
    </section>
  );
}

export function Remarks(props: { title: string; class: string; texts: string[] }) {
  if (!props.texts.length) return null;
  return (
    <section aria-label={props.title}>
      <h2>{props.title}</h2>
      {props.texts.map((text) => (
        <p key={text} class={`small ${props.class}`}>
          {text}
        </p>
      ))}
    </section>
  );
}
