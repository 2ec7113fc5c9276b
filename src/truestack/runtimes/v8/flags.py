"""Gets V8's logging flags into every process of a command, however it is started."""

from truestack.runtimes.launch import Launch, allows_execution

# The preloaded library maps this file, and lists in it the flags that it set (+) or V8 lacks (-).
REPORT_NAME = "truestack-v8-flags"
NO_MAGLEV_INLINING = "--no-maglev-inlining"
NO_WASM_INLINING = "--no-wasm-inlining"
# Node's own option. V8 never logs the bytecode in the start-up snapshot of Node's official builds.
NO_SNAPSHOT = "--no-node-snapshot"
# The preloaded library logs each script's text itself, far faster, where it knows V8's heap.
_NO_SCRIPT_TEXT = "--no-log-source-code"
ALWAYS_FOR_DENO = ["--log-deopt"]

# With these, users ask for the same files or traces themselves, and expect them in the usual place.
_OWN_LOG = ("--prof", "--prof[-_]cpp", "--log", "--log[-_]*", "--logfile*")
_OWN_JITDUMP = ("--perf[-_]prof", "--perf[-_]prof[-_]path*")
_OTHER_TRACES = ("--trace[-_]opt*", "--trace[-_]osr", "--trace[-_]turbo*", "--print[-_]*code*")
_OWN_TRACES = (*_OTHER_TRACES, "--trace[-_]deopt*", "--redirect[-_]code[-_]traces*")
_HEAP_IS_UNTRIED = ("v8=?.*", "v8=10.*", "v8=14.[7-9].*", "v8=1[5-9].*", "v8=[2-9]?.*")
_MAGLEV_IS_OFF_OR_DESCRIBED = (
    *("v8=?.*", "v8=1[01].*", "v8=12.[0-4].*"),
    *("v8=14.[6-9].*", "v8=1[5-9].*", "v8=[2-9]?.*"),
)


def prepare(launch: Launch) -> None:
    flags = _flags(launch)
    launch.env["TRUESTACK_V8_FLAGS"] = "\n".join("\t".join(line) for line in flags)
    launch.preload("v8_preload")
    # Deno does not export V8's API, and its V8 describes Maglev's inlining.
    if "," not in str(launch.folder):
        for_node = (NO_MAGLEV_INLINING, NO_SNAPSHOT, _NO_SCRIPT_TEXT)
        for_deno = [flag for flag, *_ in flags if flag not in for_node]
        launch.add("DENO_V8_FLAGS", ",".join(for_deno), ",")


def _flags(launch: Launch) -> list[tuple[str, ...]]:
    """Each flag, then patterns of the user's options, or of V8's version, that leave it out."""
    folder = str(launch.folder)
    flags: list[tuple[str, ...]] = [
        ("--log-code",),
        # Without %t, a worker may overwrite the log of an earlier one with the same address.
        (f"--logfile={folder.replace('%', '%%')}/%t-v8.log", *_OWN_LOG),
        (_NO_SCRIPT_TEXT, *_OWN_LOG, *_HEAP_IS_UNTRIED),
        # Before V8 14 this also prints each deopt among the traces, which go to stdout by default.
        ("--log-deopt", *_OTHER_TRACES),
        ("--redirect-code-traces", *_OWN_TRACES),
        (f"--redirect-code-traces-to={folder}/traces", *_OWN_TRACES),
        # A regexp's first run is otherwise interpreted, and V8 names only compiled ones.
        ("--no-regexp-tier-up", "--*regexp*", "--jitless"),
        # Node 20's snapshot holds little bytecode, and `node --run` never starts V8.
        (NO_SNAPSHOT, "v8=?.*", "v8=1[01].*", "--node-snapshot", "--*config-file*", "--run*"),
    ]
    # V8 aborts if it cannot map its jitdump as executable.
    if allows_execution(launch.folder.parent):
        flags += [("--perf-prof",), (f"--perf-prof-path={folder}", *_OWN_JITDUMP)]
    if launch.precise:
        flags.append((NO_MAGLEV_INLINING, *_MAGLEV_IS_OFF_OR_DESCRIBED))
        flags.append((NO_WASM_INLINING, "v8=?.*", "v8=1[0-2].*"))
    return flags
