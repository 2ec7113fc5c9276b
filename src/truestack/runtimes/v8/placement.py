"""How the text that V8 ran lies in the file that it is named after.

A loader may have wrapped the file, cut a piece out of it, blanked its types or compiled it. All
texts here have one character for each UTF-16 unit.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from truestack.runtimes.v8.script_text import ScriptText

_LINE_END = re.compile("\r\n?|[\n\u2028\u2029]")
_SHEBANG = re.compile(r"\A#![^\r\n]*")
_ONLY_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+)*+")
_LINKS_AT_END = re.compile(r"(?:\n//[#@] source(?:Mapping)?URL=[^\n]*+\s*?)++\s*+\Z")
# As Node's `Module.wrap` and Jest write it. It was added after the map if it closes after the link.
_WRAPPER = re.compile(r"""\((?:\{"[^"\n]*":)?function ?\([\w$, ]*\) ?\{ ?""")
_CLOSES_AFTER_LINK = re.compile(r"sourceMappingURL=\S++\s++\}[\s});]*+\Z")
_ENDS_AS_NODE_BLANKED = re.compile(r"\n\n//# sourceURL=[^\n]*\.[cm]?ts;?\Z")
_DENO_IMPORTS_COMMONJS = "import { createRequire as __internalCreateRequire"
_NOT_JAVASCRIPT = re.compile(r"\.(?:[cm]?ts|[jt]sx|coffee|vue|svelte)\Z")


class Fit(Enum):
    # Lines and columns are the file's.
    EXACT = auto()
    # A loader shortened some lines, and moved nothing to another.
    SAME_LINES = auto()
    # The file is the input of a compiler, so only a source map leads to it.
    COMPILED = auto()
    # A runtime made the script up to load the file with, and gave it the same name.
    STAND_IN = auto()
    # There is no such file, or it holds another text now. The script stands for itself.
    UNRELATED = auto()


class Placement(NamedTuple):
    fit: Fit
    # The offsets of the script's body, which is all but a wrapper and a byte-order mark.
    start: int
    end: int
    # How far down the file the body starts, and how far right on that line.
    down: int = 0
    right: int = 0

    def in_body(self, text: ScriptText, offset: int) -> tuple[int, int] | None:
        if not self.start:
            return text.place(offset) if offset <= self.end else None
        place, first = text.place(offset), text.place(self.start)
        if place is None or first is None or not self.start <= offset <= self.end:
            return None
        line, column = place
        return line - first[0] + 1, column - first[1] + 1 if line == first[0] else column

    def in_file(self, line: int, column: int) -> tuple[int | None, int | None]:
        if self.fit in (Fit.COMPILED, Fit.STAND_IN):
            return None, None
        if self.fit is Fit.SAME_LINES:
            return line + self.down, None
        return line + self.down, column + self.right if line == 1 else column


def place_script(
    text: ScriptText, offsets: tuple[int, int], file: str, written: str | None
) -> Placement:
    """`offsets` are V8's line and column offsets, and `written` is the file, where there is one."""
    units = text.units
    if units.startswith(_DENO_IMPORTS_COMMONJS):
        return Placement(Fit.STAND_IN, 0, len(units))
    if written and (whole := _around_file(units, written)):
        return whole
    start = _body_start(text, *offsets)
    down, right = max(offsets[0], 0), max(offsets[1], 0) if offsets[0] >= 0 else 0
    placement = Placement(Fit.UNRELATED, start, len(units), down, right)
    if not written:
        is_compiled = file.startswith(("http://", "https://")) and _NOT_JAVASCRIPT.search(file)
        return placement._replace(fit=Fit.COMPILED) if is_compiled else placement
    if (down or right) and (column := _column_of_piece(units[start:], written, down)) is not None:
        return placement._replace(fit=Fit.EXACT, right=column)
    if _NOT_JAVASCRIPT.search(file):
        fit = _fit_without_types(units[start:], written, down)
        # Node moves nothing as it blanks types, so its file differs only if it was edited since.
        is_edited = fit is not Fit.EXACT and _ENDS_AS_NODE_BLANKED.search(units)
        return placement if is_edited else placement._replace(fit=fit)
    return placement


def share_a_line(one: str, other: str) -> bool:
    """As two versions of a file do. Brackets alone prove nothing."""
    shared = set(map(str.strip, one.splitlines())).intersection(map(str.strip, other.splitlines()))
    return any(character.isalpha() for line in shared for character in line)


def _around_file(units: str, written: str) -> Placement | None:
    """A file that is merely part of the script may be a later version, so the rest must wrap it."""
    if units is written and units and not units.isspace():
        return Placement(Fit.EXACT, 0, len(units))
    for code in (written, _SHEBANG.sub("", written)):
        if not code.strip() or (start := units.find(code)) < 0:
            continue
        end = start + len(code)
        before = units[:start]
        is_wrapped = before.count("{") > before.count("}")
        if is_wrapped or ("\n" not in before and _ONLY_COMMENTS.fullmatch(units, end)):
            return Placement(Fit.EXACT, start, end)
    return None


def _body_start(text: ScriptText, line_offset: int, column_offset: int) -> int:
    """Negative offsets are how a loader tells V8 the size of its wrapper."""
    units = text.units
    if line_offset < 0:
        return text.offset(1 - line_offset, 1) or len(units)
    if column_offset < 0:
        first_end = _LINE_END.search(units)
        return min(-column_offset, first_end.start() if first_end else len(units))
    if (wrapper := _WRAPPER.match(units)) and _CLOSES_AFTER_LINK.search(units):
        return wrapper.end()
    return int(units.startswith("\ufeff"))


def _column_of_piece(body: str, written: str, down: int) -> int | None:
    """Where in the file's line a piece starts, as a script in a page does. None if it does not."""
    piece = "\n".join(_LINE_END.split(body.rstrip()))
    lines = _LINE_END.split(written)[down:]
    column = "\n".join(lines).find(piece)
    return column if lines and 0 <= column <= len(lines[0]) else None


def _fit_without_types(body: str, written: str, down: int) -> Fit:
    """Node runs TypeScript by blanking its types. Some loaders cut them out of their lines."""
    ran = _LINE_END.split(_LINKS_AT_END.sub("", body).rstrip())
    lines = _LINE_END.split(written)[down:]
    if len(ran) > len(lines):
        return Fit.COMPILED
    pairs = [(old, new) for old, new in zip(lines, ran, strict=False) if old != new]
    if all(_is_blanked(old, new) for old, new in pairs):
        return Fit.EXACT
    return Fit.SAME_LINES if all(_is_cut(old, new) for old, new in pairs) else Fit.COMPILED


def _is_blanked(old: str, new: str) -> bool:
    pairs = zip(old.ljust(len(new)), new, strict=False)
    return all(was == now or now.isspace() or now in ";()\ufeff" for was, now in pairs)


def _is_cut(old: str, new: str) -> bool:
    rest = iter(old)
    return all(character in rest for character in new if not character.isspace())
