"""Imports a .heapprofile, as one reading of retained memory."""

from truestack.formats import heapprofile
from truestack.formats.cpuprofile import CallFrame
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import GARBAGE_COLLECTOR, Frame, Kind, Owner, marker
from truestack.model.metrics import Metric
from truestack.model.profile import NO_PARENT, End, Profile, Run
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.inspector_files import ROOT, add_thread, frame_of, whole_text

# The inspector keeps this many of a stack's innermost frames, and does not say if there were more.
_V8_DEPTH = 128
# V8 names its own state where no JavaScript was running, and adds "(deopt)" to a stack that was
# being rebuilt.
_STATES = {
    "(GC)": GARBAGE_COLLECTOR,
    **{
        name: marker(name, Owner.COMPILER)
        for name in ("(PARSER)", "(COMPILER)", "(BYTECODE_COMPILER)", "(deopt)")
    },
    **{name: marker(name) for name in ("(V8 API)", "(EXTERNAL)", "(IDLE)", "(JS)", "(LOGGING)")},
}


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
        frame = _frame(site.call_frame)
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


def _frame(call: CallFrame) -> Frame:
    if not call.url and call.function_name in _STATES:
        return _STATES[call.function_name]
    frame = frame_of(call)
    # Of a script that has been collected, V8 knows only the names of its functions.
    if frame.function.kind is Kind.BUILTIN and call.script_id not in (None, 0, "0"):
        frame = Frame(frame.function._replace(kind=Kind.JS, owner=Owner.OWN))
    is_script = frame.function.kind is Kind.JS
    return frame._replace(unsure=reasons.HEAPPROFILE_HIDES_INLINED) if is_script else frame
