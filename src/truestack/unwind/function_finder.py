"""Finds the functions of compiled code that has neither CFI nor symbols, by what refers to them.

Code that runs is called, jumped to, or has its address taken. The code must hold no data.
"""

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from truestack.arch import X86_64, Architecture
from truestack.unwind.flow.analyser import FlowRules, decoded
from truestack.unwind.flow.states import Control, entry_state

# Each round follows tail calls one step further.
_MOST_ROUNDS = 8


class FoundFunction(NamedTuple):
    start: int
    size: int
    # Otherwise it is a part of another function, and starts in that one's frame.
    is_entered: bool


class FunctionFinder:
    """`exported` are known to start functions. `pointers` are words of data, which might."""

    def __init__(
        self,
        arch: Architecture,
        code: bytes,
        base: int,
        exported: Iterable[int],
        pointers: Iterable[int],
    ) -> None:
        self._arch, self._code, self._base = arch, code, base
        sweep = _Sweep(arch, code, base)
        # Where the address of some code is taken, and that address.
        self.taken = [(base + site, base + to) for site, to in sweep.taken if to in sweep.breaks]
        sure = {address - base for address in exported} | sweep.called
        self._starts = sorted({0, *(offset for offset in sure if 0 <= offset < len(code))})
        self._parts = set() if 0 in sure else {0}
        likely = {to for _, to in sweep.taken} | {word - base for word in pointers}
        labels = {to for site, to in sweep.jumps if self._start_of(site) == self._start_of(to)}
        self._starts = sorted({*self._starts, *(likely & sweep.breaks) - labels})
        self._parts -= likely
        for _ in range(_MOST_ROUNDS):
            if not self._follow(sweep.jumps):
                break

    def at(self, address: int) -> FoundFunction | None:
        if not 0 <= (offset := address - self._base) < len(self._code):
            return None
        start = self._start_of(offset)
        size = self._end_of(start) - start
        return FoundFunction(self._base + start, size, start not in self._parts)

    def _follow(self, jumps: list[tuple[int, int]]) -> bool:
        """Splits the code where jumps from other functions land. False if there were none."""
        count, on_entry = len(self._starts), entry_state(self._arch)
        for site, to in jumps:
            start = self._start_of(site)
            if self._start_of(to) in (start, to) or start in self._parts:
                continue
            code = self._code[start : self._end_of(start)]
            state = FlowRules(self._arch, code, keeps_frame_pointer=False).state_at(site - start)
            if state is not None:
                insort(self._starts, to)
                if state._replace(inferred=False) != on_entry:
                    self._parts.add(to)
        return len(self._starts) > count

    def _start_of(self, offset: int) -> int:
        return self._starts[bisect_right(self._starts, offset) - 1]

    def _end_of(self, start: int) -> int:
        index = bisect_right(self._starts, start)
        return self._starts[index] if index < len(self._starts) else len(self._code)


class _Sweep:
    """What the instructions refer to, as offsets. They are read straight through."""

    def __init__(self, arch: Architecture, code: bytes, base: int) -> None:
        self.called: set[int] = set()
        self.jumps: list[tuple[int, int]] = []
        # Where a function could start: the instruction before need not lead there.
        self.breaks = {0}
        offset = 0
        others: list[tuple[int, int]] = []
        while offset < len(code):
            if (instruction := decoded(arch, code, offset)) is None:
                offset += arch.code_alignment
                continue
            end = offset + instruction.size
            if instruction.control is Control.NEXT:
                others.append((offset, end))
            elif instruction.control is not Control.BRANCH:
                self.breaks.add(end)
            if instruction.control is Control.CALL:
                self.called.update(_callee(arch, code[offset:end], offset))
            elif instruction.target is not None and 0 <= instruction.target < len(code):
                self.jumps.append((offset, instruction.target))
            offset = end
        taken = _taken_on_x86_64(code, others) if arch is X86_64 else _taken_on_aarch64(code, base)
        self.taken = list(taken)


def _callee(arch: Architecture, call: bytes, offset: int) -> Iterator[int]:
    if arch is X86_64:
        # A linker makes a call through the GOT direct, and fills the spare byte with a prefix.
        if call[:-4] in (b"\xe8", b"\x67\xe8"):
            yield offset + len(call) + int.from_bytes(call[-4:], "little", signed=True)
    elif (word := int.from_bytes(call, "little")) >> 26 == 0b100101:  # bl
        yield offset + 4 * _signed(word, 26)


def _taken_on_x86_64(code: bytes, spans: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for start, end in spans:
        # lea from rip
        if end - start == 7 and code[start + 1] == 0x8D and code[start + 2] & 0xC7 == 0x05:
            yield start, end + int.from_bytes(code[start + 3 : end], "little", signed=True)


def _taken_on_aarch64(code: bytes, base: int) -> Iterator[tuple[int, int]]:
    pages: dict[int, int] = {}
    for index, word in enumerate(memoryview(code[: len(code) & ~3]).cast("I")):
        if word & 0x9F000000 == 0x90000000:  # adrp
            distance = _signed(word >> 5 << 2 | word >> 29 & 3, 21) << 12
            pages[word & 31] = ((base + 4 * index) & ~0xFFF) + distance
        elif word >> 22 == 0b1001000100 and (source := word >> 5 & 31) in pages:  # add
            yield 4 * index, pages[source] + (word >> 10 & 0xFFF) - base
            pages.pop(word & 31, None)


def _signed(word: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (word & (sign - 1)) - (word & sign)
