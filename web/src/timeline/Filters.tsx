import { useRouter } from "../state/route";
import { useSession } from "../state/session";
import { metricName, moment, routeName } from "../ui/format";
import { Link } from "../ui/links";
import { spanText } from "../windows/data";
import { choiceName } from "./tracks";

/** The filters that have been chosen, each with a way to undo it. */
export function Filters() {
  const { range, threads, window, endpoint, request } = useRouter().route;
  const { recording, slice, share, subset } = useSession();
  const { data } = recording;
  return (
    <>
      {subset && (
        <Link class="chip" to={{ only: null }} title="Show all samples again">
          <bdi>Only {subset.title}</bdi>
        </Link>
      )}
      {endpoint !== null && (
        <Link class="chip" to={{ endpoint: null }} title="Show all routes again">
          <bdi>{routeName(data, endpoint)}</bdi>
        </Link>
      )}
      {request !== null && (
        <Link class="chip" to={{ request: null, window: null }} title="Show all requests again">
          Request {request}
        </Link>
      )}
      {slice.sieve.picksWork && slice.mislabelled > 0 && (
        <span
          class="badge caution"
          title="This much may have served other requests, as in a callback from a shared queue"
        >
          {metricName(slice.series.metric)}: {share(slice.mislabelled)} unsure
        </span>
      )}
      {threads.length > 0 && (
        <Link class="chip" to={{ threads: [] }}>
          <bdi>{choiceName(data, threads)}</bdi>
        </Link>
      )}
      {range && (
        <Link class="chip" to={{ range: null }}>
          {data.windows && data.windows.count > 1
            ? spanText(data.windows, range)
            : range.map((time) => moment(time, (range[1] - range[0]) / 50)).join(" to ")}
        </Link>
      )}
      {range && range.join() !== window?.join() && (
        <Link to={{ window: range }} title="Stretch this time over the whole timeline">
          Magnify
        </Link>
      )}
      {window && (
        <Link class="chip" to={{ window: null }}>
          Magnified
        </Link>
      )}
    </>
  );
}
