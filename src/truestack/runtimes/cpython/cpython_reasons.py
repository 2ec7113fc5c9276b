"""The reasons that CPython's support gives."""

from truestack.model.frames import UNRESOLVED
from truestack.model.reasons import fixed, template

NO_NEW_NAMES = fixed("python-no-new-names", f"Newer functions show as {UNRESOLVED.function.name}.")
CALLS_UNSEEN = fixed(
    "python-calls-unseen", "Later calls are not shown, and their callers are marked unsure."
)
# `why` is one of the endings below.
NAMELESS = template(
    "python-nameless", "Python functions have no names in {share:.0%} of the samples{why}"
)
TOO_OLD = template(
    "python-too-old",
    ": Python 3.{minor} cannot name its functions to a profiler. Use 3.11 or later.",
)
HAS_NO_STUBS = fixed(
    "python-has-no-stubs", ": Python 3.11 cannot name its functions to perf_event."
)
OR_PTRACE = template(
    "python-needs-ptrace",
    "{why} With `--sampler ptrace`, truestack reads their names and lines from memory.",
)
UNREAD = fixed(
    "python-frames-unread",
    ", because their frames could not be read from memory. That takes a release of CPython 3.11 "
    "to 3.15, in the executable or in libpython. From 3.12, `-X perf` names them too.",
)
NO_LINES = fixed(
    "python-has-no-lines",
    "Python's functions have no lines; `--sampler ptrace` reads those from memory.",
)
AGENT_STAYED_OUT = template("python-agent-stayed-out", ", {why}")
IMPORTED = fixed(
    "python-imported", ". Record Python with `-X perf`, and import its /tmp/perf-PID.map along."
)
NO_HOOK = fixed(
    "python-ran-no-hook",
    ", because Python ran no start-up hook from PYTHONPATH, as with -E or -I, or in a "
    "program that embeds it. Add `-X perf`, with which Python names them itself.",
)
NO_AGENT = template("python-without-agent", ". {why} PYTHONPERFSUPPORT=1 serves too.")
