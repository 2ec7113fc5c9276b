"""Tells a thread that waits for work from one that is held up, by its stack."""

import re
from collections.abc import Sequence

from truestack.model.frames import Frame, Kind

_PROGRAM_KINDS = frozenset([Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT])
# Where the native threads of Node, Deno, the JVM and the numerical libraries rest.
_NATIVE_POOL = re.compile(
    r"uv_(cond|sem)_wait$|node::inspector::.*StartIoThreadMain|node::.*PlatformWorkerThread"
    r"|v8::platform::DefaultWorkerThreadsTaskRunner|tokio::runtime::(blocking|scheduler::multi)"
    r"|(os::)?Platform(Event::park|Monitor::wait)|PosixSemaphore::(timed)?wait|Monitor::wait"
    r"|CallJavaMainInNewThread|blas_thread_server|gomp_thread_start|__kmp_launch_worker"
    r"|tbb::.*private_worker|queue_state_wait"
)
_LOCK = re.compile(r"mutex_lock|lll_lock_wait|rwlock_")
_JAVA_POOL = re.compile(
    r"java\.(util\.concurrent\.(ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork)"
    r"|lang\.ref\.(Reference\.processPendingReferences|Finalizer\$FinalizerThread\.run)"
    r"|util\.TimerThread\.mainLoop)|jdk\.internal\.ref\.CleanerImpl\.run"
)
# By the end of its file's path. All that it calls to wait is of the standard library too.
_PYTHON_POOL = {"concurrent/futures/thread.py": "_worker", "multiprocessing/pool.py": "worker"}
_PYTHON_QUEUES = re.compile(r"/(queue|threading|multiprocessing/\w+)\.py$")


def is_event_loop(frames: Sequence[Frame]) -> bool:
    """Of a wait in epoll. execSync polls a loop of its own, with JavaScript waiting below it."""
    return not any(frame.function.kind in (Kind.JS, Kind.BUILTIN) for frame in frames)


def is_pool_at_rest(frames: Sequence[Frame]) -> bool:
    """`frames` are root first."""
    program = [frame.function for frame in frames if frame.function.kind in _PROGRAM_KINDS]
    if not program:
        names = [frame.function.name for frame in frames]
        return any(map(_NATIVE_POOL.match, names)) and not any(map(_LOCK.search, names))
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
