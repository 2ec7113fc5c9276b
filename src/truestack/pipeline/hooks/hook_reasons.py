"""What `--async` could not record, and which of its labels may be wrong."""

from truestack.model.reasons import fixed, template

NOT_HOOKED = fixed(
    "async-not-hooked",
    "--async recorded nothing: its hooks started in no process. They need Node 20.16 to 26, and "
    "32 MB free in a temporary folder that the program may write to.",
)
OTHER_NAMESPACE = fixed(
    "async-other-namespace",
    "The hooks of --async and --allocations left out a process that has pids or a clock of its "
    "own, as in a container. Run truestack inside it.",
)
PART_FAILED = template("async-part-failed", "A part of --async could not start: {cause}")
RECORDS_LOST = template(
    "async-records-lost",
    "The recorder fell behind the hooks of --async, and {count:,} of their records were lost. Some "
    "samples lack their route or async callers, and some requests and awaits are not counted.",
)
REQUESTS_OPEN = fixed(
    "async-requests-open",
    "Some requests were still open when the program or the recording ended. Their pending awaits "
    "are missing from the awaited time. `report --by route` marks them.",
)
AWAITS_UNKNOWN = fixed(
    "async-awaits-unknown",
    "There are no async callers and no awaited time for a Node whose promises we cannot read. "
    "They need Node 20, 22, 24 or 26.",
)
CALLERS_NOT_SEEN = fixed(
    "async-callers-not-seen", "the hook of --async did not tell what waited for this promise job"
)
