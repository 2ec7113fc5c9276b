"""The reasons that the reading of V8's memory gives."""

from truestack.model.reasons import fixed, template

UNPROVED = fixed(
    "v8-memory-unproved",
    "its name was read after a full collection, which may have put other code in its place",
)
PATTERN_UNPROVED = fixed(
    "v8-pattern-unproved",
    "the pattern was read after a collection, which may have put another in its place",
)
BETWEEN_ANCHORS = fixed(
    "v8-maglev-between-checks",
    "this V8 tells what Maglev inlined only at calls and checks, which leave it open here",
)
OVERWRITTEN = fixed(
    "v8-code-overwritten",
    "V8 overwrote this code at a deopt before it was read, so it may have been at another line "
    "or in another inlined function",
)

NAMED_FROM_MEMORY = fixed(
    "v8-named-from-memory",
    "Node was named from its memory. Deopts need V8's log: "
    "start it with `truestack record`, `truestack run` or `truestack watch --deopts` for those.",
)
CODE_OUTSIDE_THE_HEAP = fixed(
    "v8-code-outside-the-heap",
    "[unknown] is WebAssembly, whose functions only V8's log names, or code that was gone before "
    "it could be read. `truestack record` and `truestack run` turn that log on.",
)
ESCAPED_THE_LOG = template(
    "v8-escaped-the-log",
    "{program} (pid {pid}) ran without V8's logging flags, so it was named from its memory, "
    "and its deopts are not known. {why}",
)
FROM_MEMORY_SINCE = fixed(
    "v8-from-memory-since",
    "From then on it was named from its memory, and its deopts are not known.",
)
LOG_SUSPENDED = fixed(
    "v8-log-suspended-from-memory",
    "V8's log has gaps, as it does while V8's own profiler runs (--cpu-prof, or the inspector's). "
    "Code was named from memory instead, and deopts in the gaps are not known.",
)

NOT_READ = template(
    "v8-memory-not-read", "The memory of {program} (pid {pid}) gave no names: {why}"
)
NO_DEBUG_CONSTANTS = fixed(
    "v8-without-debug-constants", "its V8 does not export the v8dbg_ symbols that Node's does."
)
UNKNOWN_VERSION = template(
    "v8-version-unknown",
    "the layout of V8 {version} is not known, only that in Node 20, 22, 24, 25 and 26.",
)
UNUSUAL_BUILD = fixed(
    "v8-build-unusual", "its V8 was built with another layout, as for pointer compression."
)
OTHER_PROCESSOR = fixed(
    "v8-processor-unknown", "the layout of V8 is known only on x86-64 and AArch64."
)
LAYOUT_DIFFERS = fixed(
    "v8-layout-differs", "it holds no heap with the layout that its version of V8 should have."
)
UNREADABLE = fixed("v8-memory-unreadable", "it could not be read, or the process had ended.")
