import numpy as np
from numpy.typing import NDArray

def record_offsets(data: bytes | memoryview) -> tuple[list[int], int]:
    """Where each whole record starts, and where the last of them ends."""

def scan(
    data: bytes | memoryview, layouts: NDArray[np.void], event_of_id: dict[int, int], id_word: int
) -> tuple[NDArray[np.void], list[int], int]:
    """Rows of RAW_SAMPLE, the offsets of all other records, and a count of damaged ones.

    `layouts` has a row of `perf_records.LAYOUT` for each event. `id_word` says which word of a
    sample holds its id, and is -1 when there is only one event.
    """
