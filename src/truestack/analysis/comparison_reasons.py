"""The reasons that joining or comparing profiles gives."""

from truestack.model.reasons import fixed, template, worded

MIXED_RATES = fixed(
    "merge-mixed-rates",
    "joined from runs at different rates: shares go by time, not by number of samples",
)
CLOCKS_JOINED = template(
    "merge-clocks-joined", "samples of the event {event} were joined with those of {joint}"
)
SOME_DEOPTS_LOGGED = template(
    "merge-some-deopts-logged", "deopts were logged in only {logged} of the {runs} runs"
)
RATE_ASSUMED = template(
    "merge-rate-assumed",
    "a run does not tell its rate: its samples count as {ms:.3g} ms each, like those of the others",
)


@worded("merge-events-apart")
def events_apart(*, events: tuple[str, ...]) -> str:
    return f"the runs sampled different events, which stay apart: {', '.join(events)}"


ONLY_DEOPTS = fixed("diff-only-deopts", "neither profile has samples, so only deopts are compared")
UNTIMED = fixed(
    "diff-untimed", "one profile has no times, so samples are compared: the rates must be equal"
)
OTHER_EVENT = template(
    "diff-other-event", "the runs sampled different events: {before} and {after}"
)
OTHER_SAMPLER = template(
    "diff-other-sampler",
    "the runs come from different samplers, {before} and {after}, which see different frames",
)
UNEQUALLY_WHOLE = template(
    "diff-unequally-whole",
    "{before:.0%} and {after:.0%} of stacks are whole, so total times may mislead",
)
ONE_LOGGED_DEOPTS = fixed(
    "diff-one-logged-deopts", "only one run logged deopts, so they are not compared"
)
FEW_HOSTS = template(
    "diff-few-hosts",
    "with fewer than {enough} hosts, the errors leave out how hosts and the starts of a program "
    "differ; --noise stands in for that",
)
FEW_TIMES = fixed(
    "diff-few-times",
    "a side has windows from too few times, so the errors leave out how the work varies over time",
)
READ_EARLY = template(
    "diff-read-early",
    "{side}: a heap was last read at {read_s:.2f} s of {end_s:.2f} s, so what it kept or let go "
    "after that is not compared",
)
PROGRAM_FAILED = template("diff-program-failed", "{side}: the program failed ({ending})")
# `side` is "before", "after" or "both".
INHERITED = template("diff-inherited", "{side}: {warning}")
