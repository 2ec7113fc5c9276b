"""Instructions as text, for the tools that show them. A recording never needs this."""

import functools
from collections.abc import Iterator
from typing import Any

from truestack.arch import X86_64, Architecture

LONGEST_INSTRUCTION = 15


@functools.cache
def _engine(arch: Architecture) -> Any:
    import capstone  # slow to import

    if arch is X86_64:
        return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def disassemble(arch: Architecture, code: bytes, start: int) -> Iterator[tuple[int, int, str, str]]:
    """Address, size, mnemonic and operands of each instruction, up to the first invalid one."""
    if code:
        yield from _engine(arch).disasm_lite(code, start)
