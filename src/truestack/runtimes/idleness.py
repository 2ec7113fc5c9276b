"""Tells a thread that waits for work from one that is held up, by its stack."""

import re
from collections.abc import Sequence

from truestack.model.frames import Frame, Function, Kind
from truestack.runtimes.v8 import chromium

_PROGRAM_KINDS = frozenset([Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT])
# Where the native threads of Node, Deno, the JVM and the numerical libraries rest.
_NATIVE_POOL = re.compile(
    r"uv_(cond|sem)_wait$|node::inspector::.*StartIoThreadMain|node::.*PlatformWorkerThread"
    r"|v8::platform::DefaultWorkerThreadsTaskRunner|tokio::runtime::(blocking|scheduler::multi)"
    r"|(os::)?Platform(Event::park|Monitor::wait)|PosixSemaphore::(timed)?wait|Monitor::wait"
    r"|CallJavaMainInNewThread|blas_thread_server|gomp_thread_start|__kmp_launch_worker"
    r"|tbb::.*private_worker|queue_state_wait"
)
# For stripped binaries. The kernel cuts a thread's name after 15 bytes.
_POOL_THREAD = re.compile(r"V8 DefaultWork|V8Worker|tokio-r|libuv-worker")
# After a signal or a stop, a wait with a timeout goes on under the second name.
_RESTING_CALLS = ("futex", "restart_syscall")
_POLLS = ("poll", "ppoll")
_LOCK = re.compile(r"mutex_lock|lll_lock_wait|rwlock_")
_CONDITION = re.compile(r"cond_(timed|clock)?wait")
_JAVA_POOL = re.compile(
    r"java\.(util\.concurrent\.(ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork)"
    r"|lang\.ref\.(Reference\.processPendingReferences|Finalizer\$FinalizerThread\.run)"
    r"|util\.TimerThread\.mainLoop)|jdk\.internal\.ref\.CleanerImpl\.run"
)
# By the end of its file's path. All that it calls to wait is of the standard library too.
_PYTHON_POOL = {"concurrent/futures/thread.py": "_worker", "multiprocessing/pool.py": "worker"}
# Where asyncio and socketserver poll, and call their callbacks from.
_PYTHON_LOOPS = frozenset(["_run_once", "serve_forever"])
_ACCEPT = re.compile(r"(__libc_)?accept4?")
_PYTHON_QUEUES = re.compile(r"/(queue|threading|multiprocessing/\w+)\.py$")


def runs_program(frames: Sequence[Frame]) -> bool:
    return any(frame.function.kind in _PROGRAM_KINDS for frame in frames)


def is_event_loop(frames: Sequence[Frame], in_epoll: bool) -> bool:
    """Whether a wait is that of a server for its next event. `frames` are root first."""
    functions = [frame.function for frame in frames]
    # execSync polls a loop of its own, with JavaScript waiting below it.
    if any(function.kind in (Kind.JS, Kind.BUILTIN) for function in functions):
        return False
    callers = [
        function.name.rpartition(".")[2]
        for function in functions
        if function.kind is Kind.PYTHON and not _is_selector(function)
    ]
    if _PYTHON_LOOPS.intersection(callers[:-1]):  # a callback's own wait
        return False
    if in_epoll or any(_ACCEPT.fullmatch(function.name) for function in functions):
        return True
    return bool(_PYTHON_LOOPS.intersection(callers[-1:])) and any(map(_is_selector, functions))


def _is_selector(function: Function) -> bool:
    return (function.file or "").endswith("/selectors.py")


def is_pool_at_rest(frames: Sequence[Frame], call: str | None, thread_name: str | None) -> bool:
    """`frames` are root first, and wait in the system call `call`."""
    program = [frame.function for frame in frames if frame.function.kind in _PROGRAM_KINDS]
    if not program:
        names = [frame.function.name for frame in frames]
        wants_lock = any(map(_LOCK.search, names)) and not any(map(_CONDITION.search, names))
        # Each of Chromium's threads runs a loop of tasks, and no symbol tells which part waits.
        if any(chromium.is_named_so(frame.function.module or "") for frame in frames):
            return call in (*_RESTING_CALLS, *_POLLS) and not wants_lock
        is_pool = _POOL_THREAD.match(thread_name or "") or any(map(_NATIVE_POOL.match, names))
        return bool(is_pool) and call in _RESTING_CALLS and not wants_lock
    for function in reversed(program):
        file = function.file or ""
        if function.kind is Kind.PYTHON:
            if any(file.endswith(end) and function.name == x for end, x in _PYTHON_POOL.items()):
                return True
            if not _PYTHON_QUEUES.search(file):
                return False
        elif _JAVA_POOL.match(function.name):
            return True
        elif not function.name.startswith(("java.", "jdk.", "sun.")):
            return False
    return False
