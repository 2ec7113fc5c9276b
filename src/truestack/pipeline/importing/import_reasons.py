"""The reasons that opening files gives, and importing them from text or JSON."""

from truestack.formats.text import counted
from truestack.model.reasons import fixed, template, worded

MARKED_UNSURE = fixed("import-marked-unsure", "the imported file marks it as unsure")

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
