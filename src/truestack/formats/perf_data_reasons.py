"""What is wrong with a perf.data, or missing from it."""

from truestack.model.reasons import fixed, template, worded

_REMEDY = "`perf record -k mono --call-graph dwarf,32768` lets truestack unwind them"

DAMAGED = template("perf-data-damaged", "{file} {damage}; its whole records were read.")
EMPTY = template(
    "perf-data-empty", "{file} holds no samples, as after `perf stat` or a very short run."
)
NO_STACKS = fixed("perf-data-no-stacks", f"The samples have no call stacks; {_REMEDY}.")
FRAME_POINTERS = fixed(
    "perf-data-frame-pointers",
    f"The stacks follow frame pointers, and so skip callers in code without them; {_REMEDY}.",
)
FOREIGN_COPIES = template(
    "perf-data-foreign-copies",
    "Stack copies from {architecture} cannot be unwound; use `perf script`.",
)
COPY_SIZE = template(
    "perf-data-copy-size",
    "perf copied at most {size:,} bytes of each stack, and cannot"
    " copy more than `--call-graph dwarf,65528`; deeper stacks are under (truncated).",
)
UNTIMED = template(
    "perf-data-untimed", "Samples of {event} stand for no known time; `perf record -F` gives one."
)
TRACE_SKIPPED = fixed(
    "perf-data-trace-skipped",
    "The hardware trace was skipped; `perf inject --itrace` makes samples of it.",
)
KERNEL_UNNAMED = fixed(
    "perf-data-kernel-unnamed",
    "Kernel frames have no names: that takes the kernel that ran, and its addresses in"
    " /proc/kallsyms.",
)
NO_BUILD_ID = fixed(
    "perf-data-no-build-id",
    "A binary without a recorded build id is used only if it is the same file, and older"
    " than the recording; `perf record --buildid-mmap` records every id.",
)
INTERPRETER_UNNAMED = fixed(
    "perf-data-interpreter-unnamed",
    "Frame pointers name interpreted JavaScript only if Node runs with"
    " --interpreted-frames-native-stack; without, it is (unresolved function).",
)
NO_JITDUMP = fixed(
    "perf-data-no-jitdump",
    "Without a jitdump, the callers of compiled JavaScript are unsure: add --perf-prof.",
)
OFF_CPU = fixed(
    "perf-off-cpu",
    "The blocked time is perf's off-CPU time: every sleep, also an idle one, until the thread ran"
    " again. Its stacks follow frame pointers, and so skip callers in code without them.",
)
OFF_CPU_SUMMED = fixed(
    "perf-off-cpu-summed",
    "perf summed waits by thread and stack, without their times or their number. Each sum is one"
    " sample at the start of the profile.",
)
OFF_CPU_UNDATED = fixed(
    "perf-off-cpu-undated",
    "perf gave this wait no time, and its address may have held other code then",
)


@worded("perf-data-side-file-unopened")
def side_file_unopened(*, path: str, cause: str, others: int) -> str:
    more = f" (and likewise for {others:,} more)" if others else ""
    return f"{path} names no code, as it could not be opened: {cause}{more}."
