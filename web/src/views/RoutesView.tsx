/** The table of routes, above the slowest requests of the chosen one. */

import { useMemo, useState } from "preact/hooks";
import { type RouteCost, routeCosts, slowestRequests } from "../analysis/routes";
import { ALL_WORK, NO_FILTER } from "../analysis/sieve";
import { sum } from "../analysis/weights";
import type { RecordingData } from "../data/document";
import { type Route, useRouter } from "../state/route";
import { showingMetric, useSession } from "../state/session";
import { meter } from "../ui/bars";
import {
  amountText,
  duration,
  integer,
  metricName,
  moment,
  percent,
  routeName,
} from "../ui/format";
import { Link } from "../ui/links";
import { type Column, Table } from "../ui/Table";

const REQUESTS_LISTED = 10;

const choosing = ({ endpoint }: RouteCost): Partial<Route> => ({ endpoint, request: null });

export function RoutesView() {
  const { route } = useRouter();
  const { recording, slice } = useSession();
  const { data } = recording;
  // The other routes stay in the table, so that one can be chosen in place of this.
  const rows = useMemo(() => routeCosts(slice.sieve.with(ALL_WORK)), [slice]);
  const figure = (key: string, title: string, hint: string, of: (row: RouteCost) => number) => ({
    key,
    title,
    hint,
    class: "figure",
    order: of,
    cell: (row: RouteCost) => of(row) > 0 && duration(of(row)),
  });
  const amount = (series: number, of: (row: RouteCost) => number): Column<RouteCost> => {
    const { metric, unit } = data.series[series];
    const whole = sum(rows.map(of));
    return {
      key: metric,
      title: metricName(metric),
      class: "amount",
      order: of,
      cell: (row) =>
        of(row) > 0 && (
          <Link
            to={{ ...choosing(row), ...showingMetric(data, metric), view: "flame" }}
            title="Show this as a flame graph"
          >
            <span class="meter pair" style={meter(of(row), whole)}>
              <span>{amountText(of(row), unit)}</span>{" "}
              <span class="muted">{percent(of(row), whole)}</span>
            </span>
          </Link>
        ),
    };
  };
  const columns: Column<RouteCost>[] = [
    {
      key: "route",
      title: "Route",
      order: (row) => data.routes[row.endpoint],
      cell: (row) => (
        <span class="function" title={data.routes[row.endpoint]}>
          <bdi class={row.endpoint ? "" : "muted"}>{routeName(data, row.endpoint)}</bdi>
        </span>
      ),
    },
    {
      key: "requests",
      title: "Requests",
      class: "figure",
      order: (row) => row.requests,
      cell: (row) => row.requests > 0 && integer(row.requests),
    },
    figure("mean", "Mean", "From arrival to response", (row) => row.latency / (row.requests || 1)),
    figure("slowest", "Slowest", "From arrival to response", (row) => row.slowest),
    ...data.routeSeries.map((series, column) => amount(series, (row) => row.times[column])),
    ...data.routeSizes.map((series, column) => amount(series, (row) => row.sizes[column])),
    {
      key: "unsure",
      title: "Unsure",
      hint: "The share of its time that may have served another route, as in a shared queue",
      class: "number",
      order: (row) => row.unsure / sum(row.times),
      cell: (row) =>
        row.unsure > 0 && <span class="caution">{percent(row.unsure, sum(row.times))}</span>,
    },
  ];
  return (
    <div class="routes">
      <Table
        rows={rows}
        columns={columns}
        idOf={(row) => row.endpoint}
        selected={route.endpoint}
        choosing={choosing}
        empty="No route was served in the chosen time and threads."
        presorted
      />
      <Requests key={route.endpoint} />
    </div>
  );
}

function Requests() {
  const { route, go } = useRouter();
  const { recording, slice } = useSession();
  const { data } = recording;
  const { requests, labelSets } = data;
  const rows = useMemo(() => slowestRequests(slice.sieve.with({ request: null })), [slice]);
  const [room, setRoom] = useState(REQUESTS_LISTED);
  if (!rows.length) return null;
  return (
    <section class="scroll" aria-label="Slowest requests">
      <table class="functions">
        <thead>
          <tr>
            <th>Slowest requests</th>
            <th class="figure">Id</th>
            <th class="figure">Arrived</th>
            <th class="figure">Took</th>
            {data.routeSeries.map((series) => (
              <th key={series} class="amount">
                {metricName(data.series[series].metric)}
              </th>
            ))}
            <th class="number" />
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, room).map((row) => (
            <tr
              key={row}
              class={requests.id[row] === route.request ? "selected" : undefined}
              onClick={() => go(opening(data, row))}
            >
              <td>
                <bdi class="function">{routeName(data, labelSets.route[requests.labels[row]])}</bdi>
              </td>
              <td class="figure">{requests.id[row]}</td>
              <td class="figure">{moment(requests.time[row])}</td>
              <td class="figure">{duration(requests.length[row])}</td>
              {requests.times.map((times, column) => (
                <td key={column} class="amount">
                  {times[row] > 0 && duration(times[row])}
                </td>
              ))}
              <td class="number">
                <Link to={opening(data, row)}>Open</Link>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > room && (
        <button type="button" class="more" onClick={() => setRoom(10 * room)}>
          and {integer(rows.length - room)} more
        </button>
      )}
    </section>
  );
}

/** All of one request, in the metric that shows the most of it, with the timeline around it. */
function opening(data: RecordingData, row: number): Partial<Route> {
  const { id, time, length, metric } = data.requests;
  const margin = Math.max(length[row] / 10_000, 100);
  return {
    ...showingMetric(data, data.metricNames[metric[row]]),
    view: "flame",
    ...NO_FILTER,
    request: id[row],
    focus: null,
    window: [time[row] - margin, time[row] + length[row] / 1000 + margin],
  };
}
