"""Imports a .cpuprofile."""

from truestack.formats import cpuprofile
from truestack.formats.input import Input
from truestack.formats.perf_event_names import measure_of
from truestack.model.builder import ProfileBuilder
from truestack.model.metrics import METRICS, Metric, Unit
from truestack.model.profile import Profile, Run
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.inspector_files import add_thread, whole_text
from truestack.pipeline.importing.v8_samples import samples_of


def import_cpuprofile(source: Input) -> Profile:
    parsed = cpuprofile.parse(whole_text(source))
    builder = ProfileBuilder(run := Run("cpuprofile", notes=[reasons.CPUPROFILE_LIMITS]))
    add_thread(builder, source.path.name)
    if parsed.is_cut:
        builder.warn(reasons.CPUPROFILE_CUT_SHORT(file=source.name))
    samples = samples_of(builder, parsed, source.name)
    # Our export says what its microseconds stand for.
    samples["metric"] = metric = METRICS.get(parsed.event or "", Metric.CPU)
    if metric.unit is Unit.BYTES:
        samples["value"] //= 1000
        samples["time_ns"] = 0
    elif metric is Metric.CPU and parsed.event:
        samples["weight_ns"] *= parsed.is_timed
        run.events = [parsed.event]
        run.measures = {parsed.event: measure_of(parsed.event, timed=parsed.is_timed)}
    builder.add_samples(samples)
    if metric is Metric.CPU and (weight_ns := int(samples["weight_ns"].sum())):
        run.rate_hz = round(int(samples["count"].sum()) * 1e9 / weight_ns) or None
        run.wall_ns = max(weight_ns, round((parsed.duration_us or 0) * 1000))
    return builder.build()
