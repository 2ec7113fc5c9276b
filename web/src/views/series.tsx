/** Chooses what is measured: the metric, and for CPU time the event. */

import { useRouter } from "../state/route";
import { showingMetric, useSession } from "../state/session";
import { Choice } from "../ui/controls";
import { metricName } from "../ui/format";
import { useKeys } from "../ui/keys";

export function MetricSwitch() {
  const { go } = useRouter();
  const { recording, slice } = useSession();
  const { data } = recording;
  const metrics = [...new Set(data.series.map((each) => each.metric))];
  const show = (metric: string) => go(showingMetric(data, metric));
  const { metric } = slice.series;
  const others = metrics.filter((each) => each !== metric);
  useKeys({ m: () => others.length && show(metrics[metrics.indexOf(metric) + 1] ?? metrics[0]) });
  if (!others.length) return null;
  const choices = metrics.map((each): [string, string] => [each, metricName(each)]);
  return <Choice name="Metric" value={metric} set={show} choices={choices} />;
}

export function EventChoice() {
  const { go } = useRouter();
  const { recording, slice, series } = useSession();
  // Only CPU time has several, and its series come first.
  const events = recording.data.series.filter((each) => each.metric === slice.series.metric);
  if (events.length < 2) return null;
  return (
    <select
      aria-label="Event"
      value={series}
      onChange={(event) => go({ event: event.currentTarget.selectedIndex || null, only: null })}
    >
      {events.map(({ name }, index) => (
        <option key={index} value={index}>
          {name}
        </option>
      ))}
    </select>
  );
}
