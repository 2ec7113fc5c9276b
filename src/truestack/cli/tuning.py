"""Settings of the whole process, which the command line may change and a library may not."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_TIDYING_SHARE = 1 / 300


@contextmanager
def loading() -> Iterator[None]:
    """For the import of a command's module."""
    # NumPy would start a spinning thread for each core. Our children must not inherit this.
    is_ours = _BLAS_THREADS not in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    # Nearly all that we allocate stays alive, so frequent collections only cost time.
    gc.set_threshold(200_000, 1, 1)
    try:
        yield
    finally:
        if is_ours:
            del os.environ[_BLAS_THREADS]
        gc.freeze()


class Tidying:
    """For a command that runs for weeks, and that `loading` has left with rare collections."""

    def __init__(self) -> None:
        self._due = 0.0

    def if_due(self) -> None:
        import ctypes  # which --help need not wait for

        if time.monotonic() >= self._due:
            began = time.thread_time()
            gc.collect()
            # glibc keeps what was freed below a block that is still in use. musl has no such call.
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                trim(0)
            self._due = time.monotonic() + (time.thread_time() - began) / _TIDYING_SHARE
