"""The reasons that V8's support gives."""

from truestack.model.reasons import fixed, template, worded

LOG_FLAGS = "--log-code --log-deopt --perf-prof"

HIDES_MAGLEV_INLINING = fixed(
    "v8-hides-maglev-inlining",
    "this V8 does not say what Maglev inlined here (--precise turns that off)",
)
HIDES_WASM_INLINING = fixed(
    "v8-hides-wasm-inlining",
    "V8 does not say what it inlined in WebAssembly (--precise turns that off)",
)
HIDES_INLINING = fixed(
    "v8-code-not-logged", "without its line in V8's log, what was inlined here is not known"
)
CALL_WITHOUT_POSITION = fixed(
    "v8-call-without-position",
    "V8's log may give this call the place of earlier code, and its memory was not read in time",
)
IN_SLOW_PATH = fixed(
    "v8-slow-path-unread",
    "without its instructions, what was inlined in this slow path is not known",
)
BY_NEAREST_START = fixed(
    "v8-function-by-nearest-start",
    "the log has no source positions; this is the last function to start before here",
)
MAY_SKIP_CALLER = fixed(
    "v8-tick-may-skip-caller", "it may have no frame, and V8's sampler then skips its caller"
)
AFTER_DAMAGE = fixed(
    "v8-outdated-by-damage", "its name may be out of date, since V8's log is damaged"
)
AFTER_SUSPENSION = fixed(
    "v8-outdated-by-suspension",
    "its name may be out of date, since V8's own profiler suspended the log",
)

MARKED_SINCE = fixed(
    "v8-marked-since", "Its JavaScript is marked unsure from then on, and newer code has no names."
)
LOG_DAMAGED = fixed(
    "v8-log-damaged",
    f"V8's log is damaged, or another recording has freed the part that it read. {MARKED_SINCE}",
)
SUSPENDED_LOG = fixed(
    "v8-log-suspended",
    "V8's log has gaps, as it does while V8's own profiler runs (--cpu-prof, or the inspector's). "
    "Code made meanwhile lacks lines and inlining, or its name, and older interpreted frames are "
    "marked unsure: profile without that.",
)
LACKS_FLAG = template("v8-lacks-flag", "This V8 has no {flag}, so that flag was left out.")
PRECISE_TURNED_OFF = template(
    "v8-precise-turned-off",
    "--precise turned off {what} ({flag}), which this V8 does not describe. "
    "The program may run somewhat slower than it does unprofiled.",
)


@worded("v8-log-not-understood")
def log_not_understood(*, parts: tuple[tuple[str, int], ...]) -> str:
    listed = ", ".join(f"{what} ({count:,})" for what, count in parts)
    return f"Parts of V8's log were not understood, and the rest was read: {listed}."


@worded("v8-without-log")
def without_log(*, program: str | None, pid: int, has_names: bool, why: str) -> str:
    """`why` is one of the four below."""
    lacks = "lines, inlined functions and deopts" if has_names else "names"
    return (
        f"{program} (pid {pid}) ran without V8's logging flags, so its JavaScript lacks {lacks}. "
        f"{why}"
    )


_BY_HAND = f"give it {LOG_FLAGS} --redirect-code-traces."
FLAGS_LEFT_OUT = template("v8-flags-left-out", "They were left out {why}")
IMPORTED = fixed("v8-imported", f"Run it with {LOG_FLAGS}, and import its isolate-*.log along.")
AGENT_SET_NO_FLAGS = fixed(
    "v8-agent-set-no-flags",
    "Our library sets them only where it finds TRUESTACK_FOLDER and TRUESTACK_MAX_SIZE in the "
    f"environment, and V8's API at start-up. Otherwise, {_BY_HAND}",
)
NO_AGENT = template("v8-without-agent", f"{{why}} Where truestack cannot be had, {_BY_HAND}")

_JS_FLAGS = f'--js-flags="{LOG_FLAGS} --redirect-code-traces"'
CHROMIUM_SWITCH = (
    f"Start it with {_JS_FLAGS} --no-sandbox. The sandbox forbids those files, and truestack never "
    "turns it off: do so only for pages that you trust."
)
CHROMIUM_WITHOUT_NAMES = fixed(
    "v8-chromium-without-names",
    "The JavaScript of Chromium or Electron has no names, since its V8 wrote no log. "
    f"{CHROMIUM_SWITCH}",
)
CHROMIUM_WITHOUT_LOG = fixed(
    "v8-chromium-without-log",
    "The JavaScript of Chromium or Electron lacks lines, inlined functions and deopts, since its "
    f"V8 wrote no log. Start it with {_JS_FLAGS}.",
)

LOG_CUT_SHORT = fixed(
    "v8-log-cut-short", "The log is cut short in its last line. All before that was read."
)
NO_TICKS = fixed(
    "v8-log-without-ticks", "The log has no ticks, so no time can be shown: add --prof to get them."
)
TICKS_ARE_LIMITED = fixed(
    "v8-ticks-are-limited",
    "V8's ticks are of one thread, by the wall clock, without native callers. "
    "`truestack record` gives all threads, by CPU time, with whole stacks.",
)
NO_POSITIONS = fixed(
    "v8-log-without-positions",
    "The log has no source positions: add --log-code for lines and inlining.",
)
NO_DEOPTS = fixed(
    "v8-log-without-deopts", "Nothing in the log shows that deopts were logged: add --log-deopt."
)


@worded("script-not-mapped")
def script_not_mapped(*, file: str, cause: str, others: int, has_lines: bool) -> str:
    more = f" (and likewise for {others} more)" if others else ""
    result = (
        "Positions are those of the generated code."
        if has_lines
        else "Its functions are shown without lines."
    )
    return f"{file}: {cause}{more}. {result}"


COMPILED_WITHOUT_MAP = fixed(
    "script-compiled-without-map", "it was compiled as it was loaded, and no map was found"
)
FILE_WAS_REBUILT = fixed(
    "script-file-rebuilt", "the file is not the text that ran, so its source map is not used"
)


RUNS_BYTECODE = fixed(
    "v8-runs-bytecode",
    "it stands for an interpreted function, which neither V8's log nor its memory named",
)
