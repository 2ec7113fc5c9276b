"""Builds call frame information from what each instruction does to the stack."""

import functools
from collections.abc import Iterator
from typing import Self

from truestack.emit.cfi_writer import CfiWriter
from truestack.emit.eh_frame_writer import Preamble, Program
from truestack.emit.emit_error import EmitError
from truestack.emit.targets import target
from truestack.formats import cfi

_SLOT = 8
_MAX_OFFSET = 2**30
# Stands for a slot's depth when the value is kept in another register.
_IN_REGISTER = None

_Frame = tuple[int, int] | None
_Slots = dict[int, int | None]


class Cfi:
    """Follows one function as it is assembled.

    Report an instruction's effect after appending it: `cfi.at(len(code)).push("rbx")`.
    The rules written so far always say what the height, the frame and the slots say.
    """

    __slots__ = (
        "_alignment",
        "_entry_height",
        "_frame",
        "_has_exit",
        "_height",
        "_remembered",
        "_slots",
        "_target",
        "_writer",
    )

    def __init__(self, architecture: str | None = None) -> None:
        self._target = target(architecture)
        self._alignment = self._target.architecture.code_alignment
        self._entry_height = self._target.architecture.entry_cfa_offset
        self._writer = CfiWriter(self._alignment, self._target.architecture.data_alignment)
        # Distances count down from the CFA: to the stack pointer, to where the frame register
        # points, and to the slot of each saved register.
        self._height = self._entry_height
        self._frame: _Frame = None
        self._slots: _Slots = {}
        self._remembered: list[tuple[int, _Frame, _Slots]] = []
        self._has_exit = False

    def at(self, offset: int) -> Self:
        """What is reported next holds from this code offset: the end of the instruction."""
        if offset < self._writer.offset:
            raise EmitError(f"CFI goes back from offset {self._writer.offset} to {offset}")
        if offset % self._alignment or offset > _MAX_OFFSET:
            raise EmitError(f"no instruction can start at offset {offset}")
        self._writer.offset = offset
        return self

    def push(self, *registers: str) -> Self:
        """`push rbx`, or `stp x29, x30, [sp, #-16]!` with the registers in that order."""
        numbers = [*self._operands(registers)]
        if self._height % _SLOT and any(map(self._needs_saving, numbers)):
            raise EmitError(f"{registers[0]} is pushed to a slot that is not aligned to 8 bytes")
        self._set_height(self._height + self._target.push_size)
        depth = self._height
        for number in numbers:
            # A second push of a register spills our value, not the caller's.
            if self._needs_saving(number):
                self._record_slot(number, depth)
            depth -= _SLOT
        return self

    def pop(self, *registers: str) -> Self:
        """`pop rbx`, or `ldp x29, x30, [sp], #16`."""
        depth = self._height
        for number in self._operands(registers):
            if self._slots.get(number) == depth:
                self._record_restored(number)
            depth -= _SLOT
        self._set_height(self._height - self._target.push_size)
        return self

    def adjust_stack(self, size: int) -> Self:
        """The stack grows by `size` bytes, or shrinks if that is negative."""
        self._set_height(self._height + size)
        return self

    def set_frame(self, register: str | None = None, offset: int = 0) -> Self:
        """The register, by default the frame pointer, becomes the stack pointer plus `offset`.

        From here the stack pointer may change in ways that are not reported.
        """
        number = self._target.architecture.fp if register is None else self._number(register)
        if number == self._target.architecture.sp:
            raise EmitError("the stack pointer cannot be the frame register; use adjust_stack")
        if self._needs_saving(number):
            raise EmitError(f"{self._name(number)} becomes the frame register before it is saved")
        if offset > self._height:
            raise EmitError(f"the frame at offset {offset} lies in the caller's stack")
        self._frame = (number, self._height - offset)
        self._writer.define_cfa(number, self._height - offset)
        return self

    def leave_frame(self, offset: int = 0) -> Self:
        """The stack pointer becomes the frame register minus `offset`, as in `mov rsp, rbp`."""
        if self._frame is None:
            raise EmitError("unbalanced CFI: leave_frame without set_frame")
        self._set_height(self._frame[1] + offset)
        self._drop_frame()
        return self

    def save(self, register: str, offset: int) -> Self:
        """The caller's value of the register is stored at the stack pointer plus `offset`."""
        number, depth = self._number(register), self._height - offset
        if depth % _SLOT:
            raise EmitError(f"the slot of {register} at offset {offset} is not aligned to 8 bytes")
        if number in self._slots and self._slots[number] is not _IN_REGISTER:
            raise EmitError(f"unbalanced CFI: {register} is saved twice")
        for other, other_depth in self._slots.items():
            if other_depth == depth:
                raise EmitError(f"{register} is saved over the slot of {self._name(other)}")
        if 0 < depth <= self._entry_height:
            raise EmitError(f"{register} is saved over the return address")
        self._record_slot(number, depth)
        return self

    def save_in(self, register: str, holder: str) -> Self:
        """The caller's value of the register is copied to another, as in `mov x9, x30`."""
        number, holder_number = self._number(register), self._number(holder)
        self._slots[number] = _IN_REGISTER
        self._writer.in_register(number, holder_number)
        return self

    def restore(self, register: str) -> Self:
        """The register holds the caller's value again."""
        number = self._number(register)
        if number not in self._slots:
            raise EmitError(f"unbalanced CFI: {register} is restored but was not saved")
        self._record_restored(number)
        return self

    def remember_state(self) -> Self:
        """Call before an epilogue that has more code after it."""
        if len(self._remembered) == cfi.MAX_REMEMBERED_STATES:
            raise EmitError(f"CFI remembers over {cfi.MAX_REMEMBERED_STATES} states")
        self._remembered.append((self._height, self._frame, self._slots.copy()))
        self._writer.remember_state()
        return self

    def restore_state(self) -> Self:
        """The code from here has the frame of the matching `remember_state`."""
        if not self._remembered:
            raise EmitError("unbalanced CFI: restore_state without remember_state")
        self._has_exit |= self._leftover() is None
        self._height, self._frame, self._slots = self._remembered.pop()
        self._writer.restore_state()
        return self

    def ret(self) -> Self:
        """A return or a tail call. Adds no rule, but checks that the frame is gone."""
        if leftover := self._leftover():
            offset = self._writer.offset
            raise EmitError(f"unbalanced CFI: at the return at offset {offset}, {leftover}")
        self._has_exit = True
        return self

    def never_returns(self) -> Self:
        """Declares that the function has no epilogue, so that its absence is no mistake."""
        self._has_exit = True
        return self

    def finish(self, code_size: int) -> Program:
        """Called by `Code`, which alone knows the size."""
        if self._writer.offset > code_size:
            last = self._writer.offset
            raise EmitError(f"CFI has a rule at offset {last}, past the code's end at {code_size}")
        if self._remembered:
            raise EmitError("unbalanced CFI: remember_state without restore_state")
        if not self._has_exit and (leftover := self._leftover()):
            raise EmitError(
                f"unbalanced CFI: at the end, {leftover}; report the epilogue, or never_returns()"
            )
        name = self._target.architecture.name
        return Program(name, _preamble(name), bytes(self._writer))

    def _needs_saving(self, number: int) -> bool:
        return number in self._target.preserved and number not in self._slots

    def _leftover(self) -> str | None:
        if self._slots:
            return f"{self._name(next(iter(self._slots)))} is still saved"
        if self._frame is not None:
            return f"{self._name(self._frame[0])} is still the frame register"
        surplus = self._height - self._entry_height
        return f"{surplus} bytes are still on the stack" if surplus else None

    def _set_height(self, height: int) -> None:
        if height < self._height:
            if height < self._entry_height:
                raise EmitError("unbalanced CFI: more is taken off the stack than was put on it")
            for number, depth in self._slots.items():
                if depth is not _IN_REGISTER and height < depth <= self._height:
                    raise EmitError(
                        f"unbalanced CFI: the slot of {self._name(number)} is released"
                        " before that register is restored"
                    )
        self._height = height
        if self._frame is None:
            self._writer.define_cfa_offset(height)

    def _drop_frame(self) -> None:
        self._frame = None
        self._writer.define_cfa(self._target.architecture.sp, self._height)

    def _record_slot(self, number: int, depth: int) -> None:
        self._slots[number] = depth
        self._writer.at_cfa_offset(number, -depth)

    def _record_restored(self, number: int) -> None:
        del self._slots[number]
        if self._frame is not None and self._frame[0] == number:
            self._drop_frame()
        self._writer.restore(number)

    def _operands(self, registers: tuple[str, ...]) -> Iterator[int]:
        if not 0 < len(registers) <= self._target.push_registers:
            raise EmitError(
                f"one {self._target.architecture.name} instruction cannot push or pop"
                f" {len(registers)} registers"
            )
        return map(self._number, registers)

    def _number(self, register: str) -> int:
        if register not in self._target.registers:
            raise EmitError(f"{self._target.architecture.name} has no register {register!r}")
        return self._target.registers[register]

    def _name(self, number: int) -> str:
        return next(name for name, known in self._target.registers.items() if known == number)


@functools.cache
def _preamble(name: str) -> Preamble:
    """The rule on entry to a function."""
    architecture = target(name).architecture
    writer = CfiWriter(architecture.code_alignment, architecture.data_alignment)
    writer.define_cfa(architecture.sp, architecture.entry_cfa_offset)
    if architecture.entry_cfa_offset:
        writer.at_cfa_offset(architecture.return_column, -_SLOT)
    return Preamble(
        architecture.code_alignment,
        architecture.data_alignment,
        architecture.return_column,
        bytes(writer),
    )
