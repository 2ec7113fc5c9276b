/** What to read first: findings, how far to trust the stacks, and whose time it is. */

import { useMemo } from "preact/hooks";
import { findings } from "../analysis/findings";
import { ranked } from "../analysis/weights";
import { useSession } from "../state/session";
import { SplitBar, Swatch } from "../ui/bars";
import { counted, percent } from "../ui/format";
import { ownerPart, type Part, tierParts } from "../ui/palette";
import { FindingCard } from "./FindingCard";

export function Sidebar() {
  const { recording, code, slice } = useSession();
  const { run, owners } = recording.data;
  const found = useMemo(() => findings(slice), [slice]);
  const byOwner = slice.owners;
  return (
    <>
      <section aria-label="Findings">
        <h2>Findings</h2>
        {found.map((finding) => (
          <FindingCard key={finding.code} finding={finding} />
        ))}
        {recording.data.mostlyWaited && (
          <p class="small warning">
            The program mostly waited. Waiting for I/O, timers, other processes or a free CPU is not
            in these figures.
          </p>
        )}
        {!found.length && <p class="muted">Nothing stands out in these samples.</p>}
      </section>
      {slice.samples > 0 && <Certainty />}
      <Remarks title="Warnings" class="warning" texts={run.warnings} />
      <Split
        title="Whose code ran"
        parts={ranked(byOwner).map((i) => ownerPart(owners[i], byOwner[i]))}
      />
      <Split title="In which tier" parts={tierParts(code, slice.tiers)} />
      <Remarks title="Notes" class="muted" texts={run.notes} />
    </>
  );
}

function Certainty() {
  const { recording, code, slice } = useSession();
  const { ends, doubts, samples } = slice;
  const { lost } = recording.data.run;
  const reasons = (counts: Float64Array, text: (index: number) => string) =>
    ranked(counts)
      .filter(Boolean)
      .map((index) => `${percent(counts[index], samples)} ${text(index)}`);
  const lines = [
    ...reasons(ends, (end) => `truncated: ${recording.data.ends[end]}`),
    ...reasons(doubts, (doubt) => `unsure: ${code.doubts[doubt]}`),
    ...(samples < recording.data.fewSamples ? ["Few samples, so shares are rough"] : []),
    ...(lost ? [`${counted(lost, "sample")} lost while recording`] : []),
  ];
  return (
    <section aria-label="Stacks">
      <h2>Stacks</h2>
      <div class="shares">
        <p title="The walk reached the start of the thread">
          <b>{percent(ends[0], samples)}</b> whole
        </p>
        <p title="Whole, and with no frame that may be wrong or may hide others">
          <b>{percent(doubts[0], samples)}</b> sure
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

function Split({ title, parts }: { title: string; parts: Part[] }) {
  const { amount, slice } = useSession();
  if (!parts.length) return null;
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      <SplitBar parts={parts} />
      {parts.map(({ label, colour, weight }) => (
        <p key={label} class="share">
          <Swatch colour={colour} />
          <span>{label}</span> <span class="muted">{amount(weight)}</span>{" "}
          <span>{percent(weight, slice.busy)}</span>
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
