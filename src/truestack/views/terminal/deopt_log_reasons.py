"""Why a profile cannot tell whether there were deopts."""

from truestack.model.reasons import fixed

_UNKNOWN = "deopts were not logged in this run, so there may have been some"

LOG_LACKS_DEOPTS = fixed("deopts-not-in-log", f"{_UNKNOWN}; start V8 with --log-deopt")
IMPORT_LACKS_DEOPTS = fixed(
    "deopts-not-in-import", f"{_UNKNOWN}; if the program runs on V8, `truestack record` logs them"
)
NO_LOG_WAS_READ = fixed("deopts-without-log", f"{_UNKNOWN}: no log of V8's was read")
PASSIVE_HAS_NO_LOG = fixed(
    "deopts-passive", f"{_UNKNOWN}: they need V8's log, so record without --passive"
)
NOT_ON_V8 = fixed(
    "deopts-without-v8",
    "deopts were not logged in this run: only V8 logs them, and no sample is in V8",
)
