"""Reads folded stacks: a line of `root;caller;leaf 12` for each."""

import re
from collections.abc import Iterable, Iterator

from truestack.errors import FormatError

# awk prints large sums with an exponent. Austin's full mode adds two numbers to the time.
_COUNT = re.compile(r"(-?(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d\d?)?)(?:,[01],-?\d+)?")
# A stack may start with a private method of JavaScript, such as `#parse`.
_COMMENT = re.compile(r"\s*#(?![\w$]+(?:;|_\[| [(\[/]|\s+[\d.]+\s*$))\s*(?:(\w+): (.*))?")
# Rust's `[u8; 4]` and the JVM's `Ljava/io/File;::open` hold semicolons that end no frame.
_FRAME = re.compile(r"((?:L[\w$]+/[\w/$]+;(?=::))?(?:[^;]|; (?=[^\[\];]*\]))*+);")
_MAX_METADATA = 64


def looks_folded(lines: list[str]) -> bool:
    """Much text has lines that end in a number, so most must, and look like stacks too."""
    lines = [line for line in lines if line.strip() and not _COMMENT.match(line)]
    stacks = [parts[0] for line in lines if (parts := _split_line(line))]
    if any(re.search(r"\S;\S", stack) for stack in stacks):
        return 2 * len(stacks) >= len(lines)
    are_frames = all(re.fullmatch(r"\S*(?: \(.+\)| \S+:\d+:\d+| \d+)?", each) for each in stacks)
    return len(stacks) == len(lines) and any(stacks) and are_frames


class FoldedReader:
    """`metadata` holds the comments of the form `# key: value`; `skipped` counts other lines."""

    def __init__(self) -> None:
        self.metadata: dict[str, str] = {}
        self.skipped = 0

    def stacks(self, chunks: Iterable[str]) -> Iterator[tuple[list[str], int | float]]:
        """Raises FormatError, at the latest at the end, for dialects that are no one profile."""
        is_differential = None
        for chunk in chunks:
            for line in chunk.split("\n"):
                if comment := _COMMENT.match(line):
                    if comment[1] and len(self.metadata) < _MAX_METADATA:
                        self.metadata[comment[1]] = comment[2].strip()
                elif parts := _split_line(line):
                    self._check(*parts)
                    if parts[0] and is_differential is not False:
                        is_differential = _split_line(parts[0]) is not None
                    yield _frames(parts[0]), parts[1]
                elif line.strip():
                    self.skipped += 1
        if is_differential:
            raise FormatError(
                "it holds differential folded stacks, with two counts on each line;"
                " give the two profiles that it was made from to `truestack diff`"
            )

    def _check(self, stack: str, count: int | float) -> None:
        if "austin" in self.metadata and self.metadata.get("mode") == "memory":
            raise FormatError("it is from Austin's memory mode, which counts bytes and not time")
        if count < 0:
            raise FormatError(
                "its folded stacks have counts below zero, as in a differential profile"
                " or Austin's memory mode"
            )
        if ";--;" in stack:
            raise FormatError(
                "it is from bcc's offwaketime, which joins the stacks of two threads;"
                " those of `offcputime -f` can be read"
            )


def _split_line(line: str) -> tuple[str, int | float] | None:
    """The stack and its count, or None for a line of another kind."""
    *before, last = line.strip().rsplit(None, 1) or [""]
    if not (count := _COUNT.fullmatch(last)):
        return None
    stack = "".join(before)
    # A count after a space alone is of samples without a stack. `Total: 400` is no stack.
    if not (stack or line[0].isspace()) or (stack.endswith(":") and ";" not in stack):
        return None
    return stack, int(count[1]) if count[1].isdecimal() else float(count[1])


def _frames(stack: str) -> list[str]:
    if "; " in stack or ";::" in stack:
        return _FRAME.findall(stack + ";")
    return stack.split(";") if stack else []
