"""Reads folded stacks: a line of `root;caller;leaf 12` for each."""

import re
from collections.abc import Iterable, Iterator

_COUNT = re.compile(r"\d{1,20}(?:\.\d*)?")


def split_line(line: str) -> tuple[str, int | float] | None:
    """The stack and its count, or None for a line of another kind."""
    parts = line.strip().rsplit(None, 1)
    if len(parts) < 2 or not _COUNT.fullmatch(parts[1]):
        return None
    return parts[0], float(parts[1]) if "." in parts[1] else int(parts[1])


def looks_folded(lines: list[str]) -> bool:
    """Much text has lines that end in a number, so most must, and look like stacks too."""
    lines = [line for line in lines if _has_content(line)]
    stacks = [parts[0] for line in lines if (parts := split_line(line))]
    if any(re.search(r"\S;\S", stack) for stack in stacks):
        return 2 * len(stacks) >= len(lines)
    return 0 < len(stacks) == len(lines) and all(len(stack.split()) == 1 for stack in stacks)


class FoldedReader:
    """`skipped` counts the lines that had no count."""

    def __init__(self) -> None:
        self.skipped = 0

    def stacks(self, chunks: Iterable[str]) -> Iterator[tuple[list[str], int | float]]:
        for chunk in chunks:
            for line in chunk.split("\n"):
                if parts := split_line(line):
                    yield parts[0].split(";"), parts[1]
                elif _has_content(line):
                    self.skipped += 1


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")
