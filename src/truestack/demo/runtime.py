"""Runs compiled functions, and replaces those whose guards fail."""

import ctypes

from truestack import arch
from truestack.demo.compiler import BASELINE, OPTIMIZED, SAFEPOINT, Compiled, Compiler, Linkage
from truestack.demo.language import Program
from truestack.emit import Arena, JitDump

_GuardHandler = ctypes.CFUNCTYPE(None, ctypes.c_uint64)


class Runtime:
    def __init__(self, program: Program, dump: JitDump) -> None:
        self._program = program
        self._dump = dump
        # The arena announces whatever it places or frees: to profilers, to exceptions and to gdb.
        self._arena = Arena(dump, libgcc=True, gdb=True)
        self._slots = {name: ctypes.c_uint64() for name in program}
        self._handler = _GuardHandler(self._guard_failed)
        self._linkage = Linkage(
            {name: ctypes.addressof(slot) for name, slot in self._slots.items()},
            ctypes.addressof(self._handler),
        )
        self._compiled: dict[int, Compiled] = {}
        self._retired: list[int] = []
        self.deopt_count = 0
        for name in program:
            self._compile(name, OPTIMIZED)

    def call(self, name: str, *arguments: int) -> int:
        signature = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * len(arguments))
        result: int = signature(self._slots[name].value)(*arguments)
        # Replaced code may have had frames on the stack until now.
        while self._retired:
            address = self._retired.pop()
            self._arena.free(address)
            del self._compiled[address]
        return result

    def _compile(self, name: str, tier: str) -> None:
        compiled = Compiler(self._program, name, tier, self._linkage, arch.host().name).compile()
        address = self._arena.place(compiled.code)
        self._compiled[address] = compiled
        self._slots[name].value = address

    def _guard_failed(self, return_address: int) -> None:
        address = max(start for start in self._compiled if start < return_address)
        if address in self._retired:
            return
        code, guards, safepoint_count = self._compiled[address]
        table = ctypes.string_at(address + code.size, safepoint_count * SAFEPOINT.size)
        guard_at = {offset: guard for offset, _, guard in SAFEPOINT.iter_unpack(table)}
        # The position is that of the check, with its inlining, and not where execution resumes.
        self._dump.deopt(
            address,
            guards[guard_at[return_address - address]],
            "divisor is not a power of two",
            explanation="Optimized code takes remainders with a mask, which fits no other divisor.",
        )
        self.deopt_count += 1
        self._retired.append(address)
        self._compile(code.name, BASELINE)
