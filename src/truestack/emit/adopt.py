"""Takes over the unwinding tables that a compiler made."""

from typing import NamedTuple

from truestack.emit.eh_frame_writer import Preamble, Program
from truestack.emit.emit_error import EmitError
from truestack.emit.targets import target
from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import Fde, FrameSection

# Far enough that no function's rules reach it.
_ELSEWHERE = 2**64


class AdoptedCfi(NamedTuple):
    """One function's FDE. Pass it to `Code` as `cfi`."""

    # The function's address. It means something only if the section was relocated.
    start: int
    size: int
    # Where the FDE is in its section, by which an object file's relocations can be matched.
    offset: int
    program: Program

    def finish(self, code_size: int) -> Program:
        if code_size != self.size:
            raise EmitError(
                f"the compiler's FDE covers {self.size} bytes but the code has {code_size};"
                " give the instructions alone, and anything after them as metadata"
            )
        return self.program


def adopt_eh_frame(
    data: bytes | memoryview, address: int = 0, architecture: str | None = None
) -> list[AdoptedCfi]:
    """Every function in an .eh_frame section that sits at `address`."""
    return [adopt_fde(fde, architecture) for fde in FrameSection(data, address).fdes()]


def adopt_fde(fde: Fde, architecture: str | None = None) -> AdoptedCfi:
    """Keeps the rules. A personality routine and its data belong to the old place and are left."""
    processor, cie = target(architecture).architecture, fde.cie
    if cie.return_column >= len(processor.register_names):
        raise EmitError(f"the FDE at {fde.offset:#x} is not for {processor.name}")
    cfi.rows(fde)
    if cfi.SET_LOC in fde.instructions:
        try:
            cfi.rows(fde._replace(start=_ELSEWHERE))
        except FormatError:
            raise EmitError(
                f"the FDE at {fde.offset:#x} uses DW_CFA_set_loc, which ties it to one address"
            ) from None
    marks = "".join(letter for letter in cie.augmentation if letter in "SBG")
    preamble = Preamble(
        cie.code_alignment, cie.data_alignment, cie.return_column, cie.instructions, marks
    )
    return AdoptedCfi(
        fde.start, fde.size, fde.offset, Program(processor.name, preamble, fde.instructions)
    )
