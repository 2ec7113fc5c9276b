"""The machine that the compiler targets, which each processor implements.

It has an accumulator, a right operand, three parameters and a stack. The parameters live in
registers that the caller expects back, one of them the frame pointer. So a profiler can get past
this code only by its CFI, and each method that moves the stack reports that to `cfi` at once.
"""

import ast
from abc import ABC, abstractmethod

from truestack.emit import Cfi


class Assembler(ABC):
    def __init__(self, architecture: str) -> None:
        self.code = bytearray()
        self.cfi = Cfi(architecture)
        # How many values are on the stack.
        self.depth = 0

    def append(self, instruction: bytes) -> Cfi:
        """Adds an instruction, and returns the CFI builder ready to be told of its effect."""
        self.code += instruction
        return self.cfi.at(len(self.code))

    @abstractmethod
    def prologue(self) -> None: ...

    @abstractmethod
    def epilogue(self) -> None:
        """Returns the accumulator."""

    @abstractmethod
    def restart(self, slot: int) -> None:
        """Drops the frame, and jumps through the slot with the arguments that we were given."""

    @abstractmethod
    def load_constant(self, value: int) -> None: ...

    @abstractmethod
    def load_parameter(self, index: int) -> None: ...

    @abstractmethod
    def load_from_stack(self, index: int) -> None:
        """The first value that was pushed has index 0."""

    @abstractmethod
    def push(self) -> None: ...

    @abstractmethod
    def drop(self, count: int) -> None: ...

    @abstractmethod
    def pop_left_operand(self) -> None:
        """The accumulator becomes the right operand, and is refilled from the stack."""

    @abstractmethod
    def operate(self, operator: type[ast.AST]) -> None:
        """`x % 0` is x."""

    @abstractmethod
    def mask(self) -> None:
        """The remainder by a power of two. Valid only where `jump_if_power_of_two` lands."""

    @abstractmethod
    def jump(self) -> int:
        """Like the other jumps, returns what `land` needs to fill in the destination."""

    @abstractmethod
    def jump_if_zero(self) -> int: ...

    @abstractmethod
    def jump_if_power_of_two(self) -> int:
        """Tests the right operand."""

    @abstractmethod
    def land(self, jump: int) -> None: ...

    @abstractmethod
    def call(self, slot: int, argument_count: int) -> int:
        """Pops the arguments and calls the address in the slot. Gives the offset of the return."""

    @abstractmethod
    def call_with_return_address(self, slot: int) -> int:
        """Like `call`, where the one argument is the address that the call returns to."""
