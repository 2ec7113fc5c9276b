import { useRouter } from "../state/route";
import { counted, moment } from "../ui/format";
import { Link } from "../ui/links";

/** What has been chosen on the timeline, each with a way to undo it. */
export function Filters() {
  const { range, threads, window } = useRouter().route;
  return (
    <>
      {threads.length > 0 && (
        <Link class="chip" to={{ threads: [] }}>
          {counted(threads.length, "thread")}
        </Link>
      )}
      {range && (
        <Link class="chip" to={{ range: null }}>
          {range.map((time) => moment(time, (range[1] - range[0]) / 50)).join(" to ")}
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
