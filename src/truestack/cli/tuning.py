"""Settings of the whole process, which the command line may change and a library may not."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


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
