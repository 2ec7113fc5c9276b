"""The example's machine on AArch64. x0 is the accumulator and x1 the right operand."""

import ast
import struct

from truestack.demo.assembler import Assembler
from truestack.emit import Cfi

_OPERATIONS: dict[type[ast.AST], tuple[int, ...]] = {
    ast.Add: (0x8B010000,),
    ast.Sub: (0xCB010000,),
    ast.Mult: (0x9B017C00,),
    ast.BitAnd: (0x8A010000,),
    ast.BitOr: (0xAA010000,),
    ast.BitXor: (0xCA010000,),
    ast.LShift: (0x9AC12000,),
    ast.RShift: (0x9AC12400,),
    ast.Lt: (0xEB01001F, 0x9A9F27E0),  # cmp; cset lo
    ast.Eq: (0xEB01001F, 0x9A9F17E0),  # cmp; cset eq
    ast.Mod: (0x9AC10802, 0x9B018040),  # udiv x2, x0, x1; msub x0, x2, x1, x0
}
_PARAMETERS = (19, 29, 20)
_CALL_TARGET = 16
_BLR_X16 = 0xD63F0200
# The stack pointer must stay a multiple of this, so one value takes as much.
_SLOT = 16


class Aarch64Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__("aarch64")

    def prologue(self) -> None:
        self._emit(0xA9BF7BFD).push("x29", "x30")  # stp x29, x30, [sp, #-16]!
        self._emit(0xA9BF53F3).push("x19", "x20")  # stp x19, x20, [sp, #-16]!
        for argument, parameter in enumerate(_PARAMETERS):
            self._move(parameter, argument)

    def epilogue(self) -> None:
        self._restore_registers()
        self._emit(0xD65F03C0).ret()

    def restart(self, slot: int) -> None:
        for argument, parameter in enumerate(_PARAMETERS):
            self._move(argument, parameter)
        # The code after the jump still has its frame, so the rules must go back to these.
        self.cfi.remember_state()
        self._shrink_stack(self.depth)
        self._restore_registers()
        self._load_call_target(slot)
        self._emit(0xD61F0200).ret().restore_state()  # br x16

    def load_constant(self, value: int) -> None:
        self._load_constant(0, value)

    def load_parameter(self, index: int) -> None:
        self._move(0, _PARAMETERS[index])

    def load_from_stack(self, index: int) -> None:
        offset = _SLOT * (self.depth - 1 - index)
        self._emit(0xF94003E0 | offset // 8 << 10)  # ldr x0, [sp, #offset]

    def push(self) -> None:
        self._emit(0xF81F0FE0).push("x0")  # str x0, [sp, #-16]!
        self.depth += 1

    def drop(self, count: int) -> None:
        self._shrink_stack(count)
        self.depth -= count

    def pop_left_operand(self) -> None:
        self._move(1, 0)
        self._pop(0)

    def operate(self, operator: type[ast.AST]) -> None:
        self._emit(*_OPERATIONS[operator])

    def mask(self) -> None:
        self._emit(0x8A020000)  # and x0, x0, x2

    def jump(self) -> int:
        return self._jump(0xB400001F)  # cbz xzr

    def jump_if_zero(self) -> int:
        return self._jump(0xB4000000)  # cbz x0

    def jump_if_power_of_two(self) -> int:
        return self._jump(0xD1000422, 0xEA02003F, 0x54000000)  # sub x2, x1, #1; tst x1, x2; b.eq

    def land(self, jump: int) -> None:
        (instruction,) = struct.unpack_from("<I", self.code, jump)
        struct.pack_into("<I", self.code, jump, instruction | (len(self.code) - jump) // 4 << 5)

    def call(self, slot: int, argument_count: int) -> int:
        for argument in reversed(range(argument_count)):
            self._pop(argument)
        self._load_call_target(slot)
        self._emit(_BLR_X16)
        return len(self.code)

    def call_with_return_address(self, slot: int) -> int:
        self._load_call_target(slot)
        self._emit(0x10000040, _BLR_X16)  # adr x0, #8
        return len(self.code)

    def _restore_registers(self) -> None:
        self._emit(0xA8C153F3).pop("x19", "x20")  # ldp x19, x20, [sp], #16
        self._emit(0xA8C17BFD).pop("x29", "x30")  # ldp x29, x30, [sp], #16

    def _pop(self, register: int) -> None:
        self._emit(0xF84107E0 | register).pop(f"x{register}")  # ldr xN, [sp], #16
        self.depth -= 1

    def _shrink_stack(self, count: int) -> None:
        if size := _SLOT * count:
            self._emit(0x910003FF | size << 10).adjust_stack(-size)  # add sp, sp, #size

    def _move(self, destination: int, source: int) -> None:
        self._emit(0xAA0003E0 | source << 16 | destination)

    def _load_constant(self, register: int, value: int) -> None:
        self._emit(0xD2800000 | (value & 0xFFFF) << 5 | register)  # movz
        for quarter in (1, 2, 3):
            if bits := value >> 16 * quarter & 0xFFFF:
                self._emit(0xF2800000 | quarter << 21 | bits << 5 | register)  # movk

    def _load_call_target(self, slot: int) -> None:
        self._load_constant(_CALL_TARGET, slot)
        self._emit(0xF9400210)  # ldr x16, [x16]

    def _jump(self, *instructions: int) -> int:
        self._emit(*instructions)
        return len(self.code) - 4

    def _emit(self, *instructions: int) -> Cfi:
        return self.append(struct.pack(f"<{len(instructions)}I", *instructions))
