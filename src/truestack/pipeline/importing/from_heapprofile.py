"""Imports a .heapprofile, as one reading of retained memory."""

from truestack.formats import heapprofile
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.metrics import Metric
from truestack.model.profile import NO_PARENT, End, Profile, Run
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.inspector_files import ROOT, add_thread, heap_frame, whole_text

# The inspector keeps this many of a stack's innermost frames, and does not say if there were more.
_V8_DEPTH = 128


def import_heapprofile(source: Input) -> Profile:
    parsed = heapprofile.parse(whole_text(source))
    builder = ProfileBuilder(Run("heapprofile", notes=[reasons.HEAPPROFILE_LIMITS]))
    add_thread(builder, source.path.name)
    if parsed.is_cut:
        builder.warn(reasons.CPUPROFILE_CUT_SHORT(file=source.name))
    cut = builder.stack([], End.NOT_RECORDED)
    # For each site its stack, the same under `(truncated)`, and its depth.
    placed: list[tuple[int, int, int]] = []
    for site in parsed.sites:
        whole, truncated, depth = (
            (NO_PARENT, cut, 0) if site.parent is None else placed[site.parent]
        )
        frame = heap_frame(site.call_frame)
        if site.parent is not None or frame.function.name != ROOT:
            label = [builder.frame(frame)]
            whole, truncated = (builder.stacks.add(label, each) for each in (whole, truncated))
            depth += 1
        placed.append((whole, truncated, depth))
        if site.size:
            stack, end = (whole, End.ROOT) if depth < _V8_DEPTH else (truncated, End.NOT_RECORDED)
            if not depth:
                stack, end = cut, End.NO_STACK
            count = site.sample_count or 1
            builder.add_sample(0, site.size, 0, stack, count=count, end=end, metric=Metric.RETAINED)
    if not any(site.size for site in parsed.sites):
        builder.add_sample(0, 0, 0, cut, count=0, metric=Metric.RETAINED)
    return builder.build()
