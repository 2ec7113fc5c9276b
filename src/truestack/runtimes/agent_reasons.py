"""Why an agent stayed out of a process, or stopped describing its code."""

from truestack.model.reasons import Reason, fixed, template, worded

# For each name in `Notice`: the cause, as a clause, and the remedy if there is one.
_WORDS = {
    "DISK_FULL": (
        "the disk of its temporary files was full, or nearly",
        "Set TMPDIR to a place with more room.",
    ),
    "FILE_SIZE_LIMIT": (
        "it has a limit on the size of files (RLIMIT_FSIZE)",
        "Raise that limit, as with `ulimit -f`.",
    ),
    "SIZE_CAP": (
        "its hidden files reached their cap",
        "Start it anew. `truestack run --max-size` sets the cap of files on a disk.",
    ),
    "NO_DESCRIPTOR": (
        "it had no file descriptor to spare (RLIMIT_NOFILE)",
        "Raise that limit, as with `ulimit -n`.",
    ),
    "DESCRIPTOR_CLOSED": ("it closed the descriptor through which its code is described", ""),
    "WRITE_FAILED": (
        "the file that describes its code could not be written, or mapped as executable",
        "Set TMPDIR to a place that allows both.",
    ),
    "FORKED": ("it is a fork that went on compiling, without an exec", ""),
    "V8_UNKNOWN_BUILD": ("this build of V8 cannot safely be made to log", ""),
    "V8_FLAGS_ARE_FIXED": (
        "it may hold a snapshot or a code cache, which this V8 refuses under other flags",
        "",
    ),
    "V8_PRINTS_ITS_LOG": (
        "its own --logfile would have mixed our lines into its output",
        "Give that flag a file's name.",
    ),
    "V8_IS_SANDBOXED": ("it is a sandboxed child of Chromium or Electron", ""),
    "PYTHON_UNKNOWN_VERSION": (
        "truestack has not been tested with this version or build of Python",
        "Add `-X perf`, with which Python names them itself.",
    ),
    "PYTHON_IGNORES_SITE": (
        "-S keeps our start-up hook out",
        "Add `-X perf`, with which Python names them itself.",
    ),
    "PYTHON_JIT_IS_ON": (
        "naming them could have turned off the JIT that PYTHON_JIT asks for",
        "To have names instead, leave that variable out.",
    ),
    "PYTHON_SWITCHED_OFF": (
        "PYTHONPERFSUPPORT is set, which leaves naming to Python, and Python does none",
        "Leave that variable out.",
    ),
    "PYTHON_NO_CODE_MEMORY": ("it may not create executable memory", ""),
    "PYTHON_TOO_MANY_FUNCTIONS": ("the names of its functions reached the limit of 16 MB", ""),
    "PYTHON_TOO_DEEP": (
        "its calls went so deep that naming them could have overflowed the C stack",
        "",
    ),
    "JVM_UNKNOWN_VERSION": ("truestack has not been tested with this JVM", ""),
    "JVM_WRITES_ARCHIVE": (
        "a JVM that writes an archive of classes refuses agents",
        "Profile a run that only uses the archive.",
    ),
    "JVM_REFUSES_AGENTS": ("this JVM takes no agent, or none with these options", ""),
}
CAUSES = {
    name: fixed(f"agent-{name.lower().replace('_', '-')}", cause)
    for name, (cause, _) in _WORDS.items()
}
_REMEDIES = {CAUSES[name].code: remedy for name, (_, remedy) in _WORDS.items()}


@worded("agent-because")
def because(*, cause: Reason) -> str:
    """The end of a sentence, and perhaps another."""
    return f"because {cause}. {_REMEDIES.get(cause.code, '')}".rstrip()


OUT_OF_DATE = template("agent-name-out-of-date", "its name may be out of date, since {cause}")
NAMES_ENDED = template(
    "agent-names-ended", "{process} stopped describing its code, {why} {consequence}"
)

NOT_STARTED_BY_US = fixed(
    "agent-not-started-by-us",
    "Start it with `truestack run -- COMMAND` or `truestack record -- COMMAND`.",
)
STATIC = fixed("agent-static-program", "It is linked statically, so it cannot load our library.")
PRELOAD_IGNORED = fixed(
    "agent-preload-ignored",
    "It did not load the library in its LD_PRELOAD, as a set-user-id program does not.",
)
UNREADABLE = template(
    "agent-unreadable",
    "Our library was not in its LD_PRELOAD. Other users cannot read {folder}, so it is kept from "
    "them and from static programs: install truestack where they can.",
)
NOT_PRELOADED = fixed(
    "agent-not-preloaded",
    "Our library was not in its LD_PRELOAD. Let that and TRUESTACK_* reach it, with the same "
    "files in sight, or put `truestack run --` before its command where that is given.",
)


@worded("agent-side-file-lost")
def side_file_lost(*, process: str | None, pid: int, live: bool) -> str:
    fate = (
        "it ended or closed the file before we could read it"
        if live
        else "only `truestack record -p` can read that"
    )
    return (
        f"{process} (pid {pid}) has code without names. It described that code in a hidden file, "
        f"as a process does that cannot reach the recording's folder, and {fate}."
    )
