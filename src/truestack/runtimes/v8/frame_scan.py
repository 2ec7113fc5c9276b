"""Finds the frame at one instruction of a builtin, by looking a little way ahead.

Following all paths from the entry costs too much while recording. Most of V8's builtins for x86-64
are so regular that the next prologue, epilogue, call or exit on any one path settles the matter.
"""

import functools
import re
from typing import NamedTuple

from truestack.arch import X86_64
from truestack.model.rules import Saved, Where
from truestack.unwind.flow.decoder import disassemble
from truestack.unwind.flow.effects import TRANSIT, WORD, Copy, Effect, IndexedStore, Load, Store
from truestack.unwind.flow.x86_64 import action
from truestack.unwind.frame_flow import FrameState, entry_state, framed_state

_WINDOW = 48
_MOST_INSTRUCTIONS = 2000

# An instruction's offset, size, mnemonic and operands.
_Text = tuple[int, int, str, str]


class _Place(NamedTuple):
    """Of the return address: in a register, or at an offset from sp or from fp."""

    register: int
    offset: int | None = None


_FRAMED = _Place(X86_64.fp, WORD)
_ON_TOP = _Place(X86_64.sp, 0)
_DECISIVE = {"ret": _ON_TOP, "leave": _FRAMED}
_DECISIVE_OPERANDS = {
    ("mov", "rbp, rsp"): _Place(X86_64.sp, WORD),
    ("mov", "rsp, rbp"): _FRAMED,
    ("pop", "rbp"): _FRAMED,
    ("mov", "rbp, qword ptr [rbp]"): _FRAMED,
}
# Of the calls that return, only write barriers have no frame. Pops or a jump back follow them.
_AFTER_WRITE_BARRIER = re.compile(rb"\x41?[\x58-\x5f]|[\xe9\xeb]")
_TRAP = b"\xcc"
# The bounds check of a switch, and the `lea r10, [table]` after it.
_SWITCH = re.compile(rb"(?s:\x0f\x83(....)|\x73(.))(?=\x4c\x8d\x15)")
_LONGEST_SWITCH = 32


class FrameScan:
    def __init__(self, code: bytes) -> None:
        self._code = code
        self._places: dict[int, _Place] = {}

    def state_at(self, offset: int, *, is_return_address: bool) -> FrameState | None:
        """`offset` starts an instruction. None if no path from it says anything."""
        if is_return_address and not _AFTER_WRITE_BARRIER.match(self._code, offset):
            return _state(_FRAMED)
        if offset not in self._places:
            _Search(self._code, self._places).run(offset)
        return _state(self._places[offset]) if offset in self._places else None


@functools.cache
def _state(place: _Place) -> FrameState:
    if place == _FRAMED:
        return framed_state(X86_64)
    frameless = entry_state(X86_64)._replace(exact=False)
    if place.offset is not None:
        return frameless._replace(sp=place.offset + WORD)
    held = Saved(X86_64.return_column, Where.IN_REGISTER, place.register)
    return frameless._replace(sp=0, return_address=held)


class _Search:
    """Depth first, going straight on at branches. Notes a place for each instruction on the way."""

    def __init__(self, code: bytes, places: dict[int, _Place]) -> None:
        self._code = code
        self._places = places
        self._texts: dict[int, _Text] = {}
        self._visited: set[int] = set()
        self._path: list[_Text] = []
        # Branch targets not yet tried, each with the length of the path up to its branch.
        self._forks: list[tuple[int, int]] = []

    def run(self, start: int) -> None:
        self._forks.append((start, 0))
        throwing: list[_Text] = []
        while self._forks and start not in self._places:
            offset, length = self._forks.pop()
            del self._path[length:]
            if place := self._extend(offset):
                self._note(self._path, place)
            elif not throwing and self._path and self._path[-1][2] == "call":
                throwing = self._path.copy()
        # A few builtins throw without a frame, so that counts only for want of anything better.
        if start not in self._places:
            self._note(throwing, _FRAMED)

    def _extend(self, offset: int) -> _Place | None:
        """Lengthens the path until the place at its end is known, or to a dead end."""
        code, places, texts, visited = self._code, self._places, self._texts, self._visited
        while offset not in places:
            if offset in visited or len(visited) > _MOST_INSTRUCTIONS:
                return None
            if offset not in texts:
                for text in disassemble(X86_64, code[offset : offset + _WINDOW], offset):
                    texts[text[0]] = text
                if offset not in texts:
                    return None
            visited.add(offset)
            _, size, name, operands = text = texts[offset]
            following = offset + size
            place = _DECISIVE.get(name) or _DECISIVE_OPERANDS.get((name, operands))
            if name == "int3":
                return None
            if name == "call":
                if not (
                    code.startswith(_TRAP, following) or _AFTER_WRITE_BARRIER.match(code, following)
                ):
                    place = _FRAMED
            elif name == "jmp":
                following = self._jump_target(offset, operands)
                place = None if 0 < following < len(code) else _ON_TOP
            elif name[0] == "j":
                self._forks.append((int(operands, 0), len(self._path) + 1))
            if place:
                places[offset] = place
            else:
                self._path.append(text)
                offset = following
        return places[offset]

    def _jump_target(self, offset: int, operand: str) -> int:
        """A switch is taken to its default case. Other indirect jumps leave, as one to 0 does."""
        if operand[0].isdigit():
            return int(operand, 0)
        checks = list(_SWITCH.finditer(self._code, max(offset - _LONGEST_SWITCH, 0), offset))
        if not checks:
            return 0
        check = checks[-1]
        return check.end() + int.from_bytes(check[1] or check[2], "little", signed=True)

    def _note(self, path: list[_Text], place: _Place) -> None:
        """Follows the return address backwards, for as long as that can be done."""
        for offset, _, name, operands in reversed(path):
            moves_stack = name.startswith(("push", "pop")) or "rsp" in operands
            if place is not _FRAMED and (moves_stack or place.offset is None):
                for effect in reversed(action(name, operands).effects):
                    if (earlier := _place_before(effect, place)) is None:
                        return
                    place = earlier
                if place.register == TRANSIT or (place.offset or 0) < 0:
                    return
            self._places[offset] = place


def _place_before(effect: Effect, place: _Place) -> _Place | None:
    register, offset = place
    if isinstance(effect, IndexedStore):
        return None if offset is not None and effect.base == register else place
    if isinstance(effect, Store):
        if (effect.base, effect.offset) != place:
            return place
        return None if effect.source is None else _Place(effect.source)
    if effect.target != register:
        return place
    if offset is not None:
        if isinstance(effect, Copy) and effect.source == register:
            return _Place(register, offset + effect.offset)
        return None
    if isinstance(effect, Copy) and not effect.offset:
        return _Place(effect.source)
    if isinstance(effect, Load) and effect.base == X86_64.sp:
        return _Place(effect.base, effect.offset)
    return None
