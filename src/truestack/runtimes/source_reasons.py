"""The reasons that jitdumps, positions files, perf maps and wasmtime give."""

from truestack.model.frames import UNRESOLVED
from truestack.model.reasons import fixed, template, worded

NO_FILES = fixed(
    "jit-code-undescribed",
    "Some JIT code has no names, because no jitdump or perf map describes it: "
    "switch on its runtime's support for perf.",
)
WASMTIME_WITHOUT_DUMP = fixed(
    "wasmtime-without-jitdump",
    "WebAssembly functions have no names, because wasmtime wrote no jitdump. Give its "
    "command `--profile=jitdump`, or set the engine's profiler to jitdump in its Config.",
)

JITDUMP_EMPTY = fixed(
    "jitdump-empty",
    "Some JIT code has no names, because its jitdump holds no whole record. A JIT "
    "that buffers its records writes the last of them only when it exits normally.",
)
JITDUMP_UNUSABLE = template("jitdump-unusable", "The jitdump {path} is unusable: {error}.")
JITDUMP_ON_OTHER_CLOCK = fixed(
    "jitdump-on-other-clock",
    "A jitdump and the samples are on different clocks, so code that reused an address may "
    "be misnamed. Both should use CLOCK_MONOTONIC (`perf record -k mono`).",
)
JITDUMP_DAMAGED = fixed(
    "jitdump-damaged",
    "A jitdump is damaged. Its whole records were used; `truestack check` tells more.",
)
JITDUMP_WITHOUT_INSTRUCTIONS = fixed(
    "jitdump-without-instructions",
    "A jitdump holds blank bytes in place of some functions' instructions, and they could not be "
    "read from the process, so the callers of those functions are unsure.",
)


@worded("jitdump-not-found")
def jitdump_not_found(*, path: str, live: bool) -> str:
    remedy = "" if live else ": pass it along with the recording"
    return f"The jitdump {path} was not found{remedy}."


POSITIONS_LOST = fixed(
    "positions-lost",
    "its line in the positions file may be lost, and with it what was inlined here",
)
POSITIONS_UNUSABLE = template("positions-unusable", "A positions file is unusable: {error}.")
POSITIONS_STOPPED = template(
    "positions-stopped", "A positions file {cause}, so it describes no later code."
)
POSITIONS_DAMAGED = template(
    "positions-damaged", "A positions file is damaged, first on line {line}: {cause}."
)
INLINED_UNDESCRIBED = template(
    "inlined-function-undescribed",
    "{count:,} places name an inlined function that the runtime never described; "
    f"it is shown as {UNRESOLVED.function.name}.",
)

PERF_MAP_REUSED = fixed(
    "perf-map-address-reused",
    "the perf map has no times, and gives this address to more than one function",
)
PERF_MAP_CUT_NAME = fixed(
    "perf-map-name-cut", "the perf map ends in mid-line, so this name may be cut short"
)
PERF_MAP_DAMAGED = fixed(
    "perf-map-damaged", "Some lines of a perf map are damaged, and were skipped."
)

# `source` is "jitdump" or "perf map", and `cause` is one of the clauses below.
OUTDATED = template(
    "code-outdated", "the {source} {cause}, so other code may have taken this address"
)
SOURCE_STOPPED = template(
    "source-stopped",
    "A {source} {cause}. Code that it left out has no name from it, and code that this may "
    "have replaced is marked unsure.",
)
BUFFER_LOST = template(
    "source-lost-its-buffer",
    "A {source} ends where its writer's buffer began, as when a process is killed or still "
    "runs. The code that was compiled last is missing from it. Earlier names are taken to "
    "hold, since it never gave an address to other code.",
)

AT_SIZE_LIMIT = fixed(
    "file-at-size-limit", "reached its process's limit on file size (`ulimit -f`)"
)
AT_MEMORY_CAP = template(
    "file-at-memory-cap", "reached the cap of {megabytes} MB on a file in memory"
)
ON_FULL_DISK = fixed("file-on-full-disk", "could not grow, because its disk was full")
EMPTIED = fixed("file-emptied", "was emptied while its process ran")
ENDS_IN_MID_LINE = fixed("file-ends-in-mid-line", "ends in mid-line")
ENDS_IN_MID_RECORD = fixed("file-ends-in-mid-record", "ends in the middle of a record")
ENDS_IN_JUNK = fixed("file-ends-in-junk", "ends in bytes that are no record")
HAS_JUNK = fixed("file-has-junk", "has bytes that are no record")
HAS_TORN_LINES = fixed("file-has-torn-lines", "has a gap where lines were torn or overwritten")
SKIPS_INDICES = fixed("file-skips-indices", "has lost records, as its code indices show")
STOPPED_WITH_POSITIONS = template(
    "file-stopped-with-positions", "stopped with its positions file, which {cause}"
)
