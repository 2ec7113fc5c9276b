"""The reasons that the pipeline gives, whatever the runtime."""

from truestack.model.reasons import fixed, template, worded

UNDESCRIBED = fixed("code-undescribed", "nothing describes the code at this address")
GUESSED_CALLER = fixed("caller-guessed", "its caller was found by a rule that nothing guarantees")
NO_FRAME_POINTER = fixed(
    "chain-may-skip-caller",
    "it keeps no frame pointer here, so the recorded chain may skip its caller",
)
REPLACED = fixed(
    "code-replaced-earlier", "other code had taken this address, and its JIT told of it only later"
)
JOINED = fixed(
    "stack-joined", "the stack is deeper than its copy, and this part was seen a moment apart"
)
PRECISE_UNNEEDED = fixed(
    "precise-unneeded", "--precise changed nothing: no runtime here needed it."
)

NOT_ELF = fixed("binary-not-elf", "not a 64-bit ELF file")
NOT_FOUND = fixed("binary-not-found", "not found")
OTHER_PROCESSOR = fixed("binary-for-other-processor", "built for another processor")
OTHER_BUILD = fixed("binary-of-other-build", "another build")
NOT_RECORDED = fixed("binary-not-recorded", "not recorded")


@worded("binaries-missing")
def binaries_missing(*, listed: tuple[tuple[str, str], ...], more: int) -> str:
    """`listed` are paths, each with one of the causes above."""
    paths = ", ".join(f"{path} ({why})" for path, why in listed)
    rest = f" and {more} more" if more else ""
    return f"Code has no names and no unwinding tables without its binary: {paths}{rest}."


READ_HANGS = fixed(
    "stacks-read-hangs",
    "only the threads' states are known: a read of the process's memory or files does not return, "
    "as on a network file system that is down",
)
CHANGED_PROGRAM = template(
    "stacks-process-changed", "process {pid} ended or ran another program while it was read"
)
MEMORY_UNREAD = template(
    "memory-unread", "JavaScript cannot be named from the process's memory: {cause}"
)
PASSIVE = fixed(
    "passive-has-no-deopts",
    "--passive records no deopts, as only V8's log tells of them; record without it to see them.",
)
UNPLACED = fixed(
    "frame-unplaced",
    "it was read from the interpreter's memory, but the native frames beside it are not known",
)
