"""Disassembles only what is asked for, a few instructions ahead."""

import functools
from collections.abc import Iterator
from typing import Any

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.unwind.flow import aarch64, x86_64
from truestack.unwind.flow.effects import Action

LONGEST_INSTRUCTION = 15
# One call into capstone costs as much as decoding several instructions. A prologue or an epilogue
# fits the short window; the long one serves code that goes on from there.
_SHORT_WINDOW, _LONG_WINDOW = 24, 96

_ACTIONS = {
    X86_64.name: functools.lru_cache(maxsize=1 << 15)(x86_64.action),
    AARCH64.name: functools.lru_cache(maxsize=1 << 15)(aarch64.action),
}
_EPILOGUES = {X86_64.name: x86_64.EPILOGUE, AARCH64.name: aarch64.EPILOGUE}


@functools.cache
def _engine(arch_name: str) -> Any:
    # Slow to import, and code with CFI never needs it.
    import capstone

    if arch_name == X86_64.name:
        return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def disassemble(arch: Architecture, code: bytes, start: int) -> Iterator[tuple[int, int, str, str]]:
    """Address, size, mnemonic and operands of each instruction, up to the first invalid one."""
    if code:
        yield from _engine(arch.name).disasm_lite(code, start)


def epilogues(arch: Architecture, code: bytes) -> list[int]:
    """Offsets whose bytes are those of a frame's teardown."""
    starts = (match.start() for match in _EPILOGUES[arch.name].finditer(code))
    return [start for start in starts if start % arch.code_alignment == 0]


class Decoder:
    def __init__(self, arch: Architecture, code: bytes) -> None:
        self.arch = arch
        self.code = code
        self._action = _ACTIONS[arch.name]
        self._texts: dict[int, tuple[int, int, str, str]] = {}
        self._decoded_to = -1

    def at(self, offset: int) -> tuple[int, Action] | None:
        """The size and action of an instruction, or None if the bytes are not one."""
        if offset not in self._texts:
            end = offset + (_LONG_WINDOW if offset == self._decoded_to else _SHORT_WINDOW)
            for text in disassemble(self.arch, self.code[offset:end], offset):
                self._texts[text[0]] = text
                self._decoded_to = text[0] + text[1]
            if offset not in self._texts:
                return None
        _, size, mnemonic, operands = self._texts[offset]
        return size, self._action(mnemonic, operands)
