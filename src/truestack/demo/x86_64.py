"""The example's machine on x86-64. rax is the accumulator and rcx the right operand."""

import ast
import struct

from truestack.demo.assembler import Assembler
from truestack.emit import Cfi

_OPERATIONS: dict[type[ast.AST], str] = {
    ast.Add: "4801c8",
    ast.Sub: "4829c8",
    ast.Mult: "480fafc1",
    ast.BitAnd: "4821c8",
    ast.BitOr: "4809c8",
    ast.BitXor: "4831c8",
    ast.LShift: "48d3e0",
    ast.RShift: "48d3e8",
    ast.Lt: "4839c8 0f92c0 0fb6c0",  # cmp; setb al; movzx eax, al
    ast.Eq: "4839c8 0f94c0 0fb6c0",  # cmp; sete al; movzx eax, al
    ast.Mod: "e308 31d2 48f7f1 4889d0",  # jrcxz over; xor edx, edx; div rcx; mov rax, rdx
}


class X86Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__("x86_64")

    def prologue(self) -> None:
        self._emit("53").push("rbx")
        self._emit("55").push("rbp")
        self._emit("4154").push("r12")
        self._emit("4889fb 4889f5 4989d4")  # mov rbx, rdi; mov rbp, rsi; mov r12, rdx

    def epilogue(self) -> None:
        self._restore_registers()
        self._emit("c3").ret()

    def restart(self, slot: int) -> None:
        self._emit("4889df 4889ee 4c89e2")  # mov rdi, rbx; mov rsi, rbp; mov rdx, r12
        # The code after the jump still has its frame, so the rules must go back to these.
        self.cfi.remember_state()
        self._grow_stack(-8 * self.depth)
        self._restore_registers()
        self.load_constant(slot)
        self._emit("ff20").ret().restore_state()  # jmp [rax]

    def load_constant(self, value: int) -> None:
        self.append(b"\x48\xb8" + value.to_bytes(8, "little"))  # mov rax, value

    def load_parameter(self, index: int) -> None:
        self._emit(("4889d8", "4889e8", "4c89e0")[index])  # mov rax, rbx | rbp | r12

    def load_from_stack(self, index: int) -> None:
        self._emit("488b8424", 8 * (self.depth - 1 - index))  # mov rax, [rsp + n]

    def push(self) -> None:
        self._emit("50").push("rax")
        self.depth += 1

    def drop(self, count: int) -> None:
        self._grow_stack(-8 * count)
        self.depth -= count

    def pop_left_operand(self) -> None:
        self._emit("4889c1 58").pop("rax")  # mov rcx, rax; pop rax
        self.depth -= 1

    def operate(self, operator: type[ast.AST]) -> None:
        self._emit(_OPERATIONS[operator])

    def mask(self) -> None:
        self._emit("4821d0")  # and rax, rdx

    def jump(self) -> int:
        return self._jump("e9")

    def jump_if_zero(self) -> int:
        return self._jump("4885c0 0f84")  # test rax, rax; jz

    def jump_if_power_of_two(self) -> int:
        return self._jump("488d51ff 4885d1 0f84")  # lea rdx, [rcx - 1]; test rcx, rdx; jz

    def land(self, jump: int) -> None:
        struct.pack_into("<i", self.code, jump - 4, len(self.code) - jump)

    def call(self, slot: int, argument_count: int) -> int:
        for opcode, register in reversed(
            (("5f", "rdi"), ("5e", "rsi"), ("5a", "rdx"))[:argument_count]
        ):
            self._emit(opcode).pop(register)
        self.depth -= argument_count
        return self._call(slot, "ff10")  # call [rax]

    def call_with_return_address(self, slot: int) -> int:
        return self._call(slot, "488d3d02000000 ff10")  # lea rdi, [rip + 2]; call [rax]

    def _call(self, slot: int, instructions: str) -> int:
        # The stack must be a multiple of 16 bytes at a call, as it is after the prologue.
        padding = 8 * (self.depth % 2)
        self._grow_stack(padding)
        self.load_constant(slot)
        self._emit(instructions)
        return_offset = len(self.code)
        self._grow_stack(-padding)
        return return_offset

    def _restore_registers(self) -> None:
        self._emit("415c").pop("r12")
        self._emit("5d").pop("rbp")
        self._emit("5b").pop("rbx")

    def _grow_stack(self, size: int) -> None:
        if size:
            self._emit("4881ec", size).adjust_stack(size)  # sub rsp, size

    def _jump(self, instructions: str) -> int:
        self._emit(instructions, 0)
        return len(self.code)

    def _emit(self, hexadecimal: str, immediate: int | None = None) -> Cfi:
        operand = b"" if immediate is None else struct.pack("<i", immediate)
        return self.append(bytes.fromhex(hexadecimal) + operand)
