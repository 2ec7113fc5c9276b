from collections.abc import Sequence

def position_rows(text: bytes, mark: bytes) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The three columns of rows such as C25O41I1, which start with `mark`.

    They are the number after the mark, the offset in the script, and the inlining id. What is
    missing or damaged is -1.
    """
