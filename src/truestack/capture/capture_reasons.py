"""What a sampler says of its recording."""

from truestack.model.reasons import fixed, template, worded

_MOST_LISTED = 10

RATE_CAPPED_BY_KERNEL = template(
    "rate-capped-by-kernel",
    "sampled at {rate_hz} Hz, the most that kernel.perf_event_max_sample_rate allows",
)
RATE_CAPPED_BY_PTRACE = template(
    "rate-capped-by-ptrace", "sampled at {rate_hz} Hz, the most that ptrace is good for"
)
RATE_LOWERED = template(
    "rate-lowered",
    "the recorder fell behind and lowered the rate until it had caught up: {merged:,} samples were "
    "left out, and their time went to others of the same threads",
)
COPIES_LIMITED = template(
    "stack-copies-limited",
    "stack copies were limited to {kib} KiB {cause}, if stacks are truncated",
)
BY_THE_RATE = template("limited-by-rate", "by the rate of {rate_hz} Hz; lower it with -F")
STACKS_UNREAD = template("deep-stacks-unread", "stacks deeper than the copy stay cut: {cause}")
READ_CALL_DENIED = fixed("stack-read-denied", "process_vm_readv was denied")
KERNEL_NOT_SAMPLED = template("kernel-not-sampled", "time in the kernel was not sampled; {cause}")
KERNEL_DENIED = fixed("kernel-sampling-denied", "a security module or sandbox denies that")
KERNEL_NEEDS_PRIVILEGE = template(
    "kernel-sampling-needs-privilege", "for that, run {how}, or set kernel.perf_event_paranoid=1"
)
PTRACE_SEES_NO_KERNEL = fixed(
    "ptrace-sees-no-kernel",
    "ptrace sees no kernel frames: time in a system call counts for its caller",
)
PTRACE_ON_A_BUSY_MACHINE = fixed(
    "ptrace-on-a-busy-machine",
    "the ptrace sampler was often late, as on a busy machine: what a thread does just after it "
    "wakes, and calls that wake another, may have too large a share",
)
PTRACE_FOR_PYTHON = template(
    "ptrace-for-python",
    "sampling with ptrace at {rate_hz} Hz, to read Python's functions and lines from memory; "
    "`--sampler perf` stops no thread, and names only native code",
)
STOPPED_FOR_PYTHON = fixed(
    "stopped-for-python",
    "running threads were stopped for a moment with ptrace, to read Python's frames from memory",
)
PYTHON_NOT_STOPPED = template(
    "python-not-stopped", "a running thread has no Python frames: {failure}"
)
CHILD_LEFT_OUT = template("child-left-out", "left out a child: {cause}")
DEBUGGER_NOT_SAMPLED = template(
    "debugger-not-sampled",
    "{name} and its children were not sampled, as it needs ptrace for itself",
)
SETUID_NOT_SAMPLED = template(
    "setuid-not-sampled", "{name} and its children were not sampled, as it gains privileges"
)
SETUID_DENIED = template(
    "setuid-denied", "{name} ran without its setuid privileges, which ptrace takes away"
)
SURVIVOR = template(
    "survivor",
    "{name} (pid {pid}) ran on after the command ended, and was not sampled from then on. "
    "To profile it, run `truestack record -p {pid}`.",
)
SURVIVOR_ENDS_WITH_US = template(
    "survivor-ends-with-container",
    "{name} (pid {pid}) was still running when the command ended. It ends with truestack, "
    "which is this container's first process. To profile it, keep it in the foreground.",
)


@worded("more-survivors")
def more_survivors(*, pids: tuple[int, ...]) -> str:
    listed = ", ".join(map(str, pids[:_MOST_LISTED])) + ", ..." * (len(pids) > _MOST_LISTED)
    return f"The command left {len(pids):,} more running: pid {listed}."


@worded("limited-by-locked-memory")
def by_locked_memory(*, limit: str, lower_rate_helps: bool) -> str:
    remedy = "raise it, in Docker with --ulimit memlock=-1"
    remedy += ", or lower the rate" * lower_rate_helps
    return f"by the locked memory at hand (ulimit -l is {limit}); {remedy}"


@worded("tracer-ended")
def tracer_ended(*, killed: bool) -> str:
    return f"the tracer {'was killed' if killed else 'failed'}, so the profile ends early"


NOT_STOPPED = template("thread-not-stopped", "a stack is missing or cut short, because {cause}")
NEVER_SEEN_STILL = template(
    "thread-not-copied",
    "thread {tid} got no CPU, or stayed in the kernel, where only root may sample it",
)
