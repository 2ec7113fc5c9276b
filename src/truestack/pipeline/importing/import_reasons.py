"""The reasons that opening files gives, and importing them from text or JSON."""

from truestack.formats.text import counted
from truestack.model.reasons import fixed, template, worded

MARKED_UNSURE = fixed("import-marked-unsure", "the imported file marks it as unsure")

CUT_SHORT = template(
    "import-cut-short", "{file} is cut short or damaged; what is whole of it was read."
)
FRAMES_MISSING = template(
    "import-frames-missing",
    "Stacks of {file} refer to frames that it lacks, which are shown as (unresolved function).",
)
NO_SAMPLES = template("import-no-samples", "{file} holds no samples.")
FILE_LEFT_OUT = template("import-file-left-out", "A file was left out: {cause}.")
COUNTED_TWICE = template(
    "import-counted-twice",
    "The folder {folder} holds saved profiles beside other recordings: if one was imported"
    " from those, its samples count twice.",
)
ARCHIVE_CUT_SHORT = template(
    "import-archive-cut-short", "{file} is cut short or damaged; what unpacked was read."
)


@worded("import-more-left-out")
def more_left_out(*, count: int) -> str:
    return f"{counted(count, 'more file')} could not be read either."


@worded("import-no-profiles")
def no_profiles(*, files: tuple[str, ...], more: int) -> str:
    rest = f" and {more:,} more" if more else ""
    return f"Left out as a folder, an .old file or no profile: {', '.join(files)}{rest}."


@worded("import-side-file-unused")
def side_file_unused(*, file: str, more: int) -> str:
    return f"{file} was not used: no recorded process is known to need it{_likewise(more)}."


@worded("import-hybrid-event")
def hybrid_event(*, events: tuple[str, ...], joint: str) -> str:
    return f"{' and '.join(events)} are one event, {joint}, on different cores."


@worded("import-source-map-unusable")
def source_map_unusable(*, file: str, cause: str, more: int) -> str:
    return (
        f"{file}: {cause}{_likewise(more)}. Positions are those of the code that ran, where the"
        " file has them."
    )


def _likewise(more: int) -> str:
    return f" (and likewise for {more:,} more)" if more else ""


CPUPROFILE_LIMITS = fixed(
    "cpuprofile-limits",
    "A .cpuprofile holds one thread, and no native frames, tiers or deopts; V8 may have skipped"
    " callers or inlined functions without saying so. `truestack record` shows all of these.",
)
CPUPROFILE_CUT_SHORT = template(
    "cpuprofile-cut-short", "{file} is cut short or damaged; what is whole of it was read."
)
CPUPROFILE_STRAY_SAMPLES = template(
    "cpuprofile-stray-samples", "Some samples of {file} point outside its tree, and have no stack."
)

TRACE_LIMITS = fixed(
    "chrome-trace-limits",
    "Of a Chrome trace, the JavaScript samples are read. They have no native frames, tiers or"
    " deopts, and V8 may have skipped callers or inlined functions without saying so.",
)
TRACE_START_LOST = template(
    "chrome-trace-start-lost",
    "{file} lacks the start of a profile, as when the trace's buffer was full. Its samples have no"
    " thread, and some have lost their stacks.",
)
TRACE_SAMPLES_MISSING = template(
    "chrome-trace-samples-missing",
    "{file} has none of the samples of process {pid}, thread {tid}, whose profile had started. The"
    " thread ran no JavaScript, or ended before V8 wrote them.",
)
TRACE_SAMPLED_TWICE = fixed(
    "chrome-trace-sampled-twice",
    "Where two profilers sampled one thread at once, the one that started first was read.",
)

PPROF_LIMITS = fixed(
    "pprof-limits",
    "A pprof profile holds sums, with no tiers or deopts and seldom any times. Other writers do not"
    " say which stacks are whole: one counts as cut if it is as deep as its writer allows.",
)
PPROF_WALL_TIME = fixed(
    "pprof-wall-time", "The event wall-clock is wall time, in which a thread may have waited."
)
PPROF_COUNTED = template("pprof-counted", "Each sample of {type} stands for one of its {unit}.")
PPROF_NEGATIVE = template(
    "pprof-negative",
    "{type} was left out of {file}: it has negative amounts.",
)
PPROF_UNNAMED = fixed(
    "pprof-unnamed",
    "Some frames are bare addresses; `pprof -proto PROGRAM FILE` writes a file with their names.",
)
PPROF_COMMENT = template("pprof-comment", "The file says: {text}")
PPROF_STACK_UNSURE = fixed(
    "pprof-stack-unsure", "the imported file says that some frame of this stack is unsure"
)

SPEEDSCOPE_LIMITS = fixed(
    "speedscope-limits",
    "speedscope's format holds no inlining, tiers or deopts, and its samples follow one another"
    " without their pauses.",
)
SPEEDSCOPE_TIME = fixed(
    "speedscope-time", "The file does not say whether its time is CPU time or wall time."
)
SPEEDSCOPE_BYTES = fixed(
    "speedscope-bytes",
    "The file does not say whether its bytes are all that were allocated, or those still alive.",
)
JSONL_LIMITS = fixed(
    "jsonl-limits", "JSON lines hold no timeline, deopts, stalls, requests or source text."
)
FIREFOX_LIMITS = fixed(
    "firefox-limits", "Of an export for the Firefox Profiler, markers and memory are not read."
)

HEAPPROFILE_LIMITS = fixed(
    "heapprofile-limits",
    "A .heapprofile holds the sampled objects of one thread that were alive when it was written,"
    " or all of them if V8 was told to keep collected ones, which the file does not say. It has no"
    " times, lines, inlined functions or contents of Buffers. `truestack record --allocations`"
    " shows all of these.",
)
HEAPPROFILE_HIDES_INLINED = fixed(
    "heapprofile-hides-inlined", "V8's heap sampler leaves out the functions inlined into this one"
)

SCRIPT_LIMITS = fixed(
    "perf-script-limits",
    "perf script text holds no deopts or inlined JIT functions, and a stack counts as whole only if"
    " it shows where its thread starts. Import the perf.data itself to see more.",
)
SCRIPT_CUT_SHORT = template(
    "perf-script-cut-short", "{file} is cut short; its whole samples were read."
)
SCRIPT_STRAY_LINES = template(
    "perf-script-stray-lines", "Lines of {file} that belong to no sample: {count}."
)
SCRIPT_NO_PIDS = fixed(
    "perf-script-no-pids", "The text has no process ids: `perf script -F +pid` prints them."
)
SCRIPT_NO_STACKS = fixed(
    "perf-script-no-stacks",
    "The text has no call stacks. They take `perf record --call-graph dwarf`, and"
    " `perf script` with the field `ip` and without -G.",
)

FOLDED_LIMITS = fixed(
    "folded-limits",
    "Folded stacks hold no timeline, tiers or deopts, and do not say which are whole: one counts"
    " as cut if it starts with an unknown function, or one that has callers elsewhere.",
)
FOLDED_STRAY_LINES = template(
    "folded-stray-lines", "Lines of {file} that are no stack were skipped: {count}."
)
FOLDED_SCALED = template(
    "folded-scaled", "The file's counts were multiplied by {factor:g} to make samples of them."
)
FOLDED_ROUNDED_AWAY = template(
    "folded-rounded-away", "{count:,} stacks of {file} were left out, as their counts round to 0."
)
AUSTIN_MEMORY_SKIPPED = fixed("austin-memory-skipped", "Austin's figures for memory were skipped.")


@worded("austin-microseconds")
def austin_microseconds(*, is_cpu: bool) -> str:
    time = "CPU time" if is_cpu else "wall time, in which a thread may have waited"
    return f"Austin's counts, shown as samples, are microseconds of {time}."
