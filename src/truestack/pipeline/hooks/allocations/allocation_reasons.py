"""What `--allocations` could not record, and how far its figures hold."""

from truestack.model.reasons import fixed, worded

NOT_SAMPLED = fixed(
    "allocations-not-sampled",
    "--allocations recorded nothing: its sampler started in no process. It needs Node 20 to 26, "
    "and 32 MB free in a temporary folder that the program may write to.",
)
UNKNOWN_BUILD = fixed(
    "allocations-unknown-build",
    "--allocations left out a Node whose V8 is not built as those that we know.",
)
BUFFERS_UNSEEN = fixed(
    "allocations-buffers-unseen",
    "The contents of Buffers and ArrayBuffers are missing from allocated and retained memory: a "
    "Node does not use its usual allocator for them.",
)
UNRECORDED = fixed(
    "allocations-unrecorded",
    "The recorder fell so far behind that some allocations were not recorded. Allocated and "
    "retained memory are too low.",
)
NOT_READ_AT_END = fixed(
    "retained-not-read-at-end",
    "A heap could not be collected at its end, as after a signal or --duration. Its retained "
    "memory is as of its last full collection.",
)
NEVER_READ = fixed(
    "retained-never-read",
    "A heap has no retained memory to show: V8 made no full collection of it, and we could make "
    "none at its end, as after a signal or --duration. Record for longer, or let the program exit.",
)
PLACED_ROUGHLY = fixed(
    "allocation-placed-roughly",
    "Node 20 does not say where optimized code allocates: it may be a later line, or a function "
    "that was inlined here",
)


@worded("allocations-folded")
def folded(*, places: tuple[str, ...]) -> str:
    return (
        f"V8 took the room for several objects at once in {', '.join(places)}. Such a line may "
        "have the bytes of allocations that follow it, and is labelled folded=yes."
    )
