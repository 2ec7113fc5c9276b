"""What emitting code needs to know about a processor, beyond `arch`."""

import functools
from typing import NamedTuple

from truestack import arch
from truestack.emit.emit_error import EmitError


class Target(NamedTuple):
    architecture: arch.Architecture
    # Name -> DWARF number.
    registers: dict[str, int]
    # The registers whose values a C caller expects back.
    preserved: frozenset[int]
    # How far one push instruction moves the stack pointer, and how many registers it can store.
    push_size: int
    push_registers: int
    return_instruction: bytes
    # Code made of this byte alone traps.
    trap_byte: bytes


def _numbered(names: tuple[str, ...]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


# Numbers and conventions are from the x86-64 psABI, and from Arm's aapcs64 and aadwarf64.
_TARGETS = {
    arch.X86_64.name: Target(
        arch.X86_64,
        registers=_numbered(arch.X86_64.register_names),
        preserved=frozenset(map(arch.X86_64.register, ("rbx", "rbp", "r12", "r13", "r14", "r15"))),
        push_size=8,
        push_registers=1,
        return_instruction=b"\xc3",
        trap_byte=b"\xcc",
    ),
    arch.AARCH64.name: Target(
        arch.AARCH64,
        registers=_numbered(arch.AARCH64.register_names[:32])
        | {"fp": 29, "lr": 30}
        | {f"d{index}": 64 + index for index in range(32)},
        preserved=frozenset((*range(19, 31), *range(64 + 8, 64 + 16))),
        push_size=16,
        push_registers=2,
        return_instruction=bytes.fromhex("c0035fd6"),
        trap_byte=b"\0",
    ),
}


@functools.cache
def target(name: str | None = None) -> Target:
    """The processor with this name, or the one that we run on."""
    if name is None:
        name = arch.host().name
    if name not in _TARGETS:
        raise EmitError(f"the architecture {name!r} is unknown; use {' or '.join(_TARGETS)}")
    return _TARGETS[name]
