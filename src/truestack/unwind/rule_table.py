"""Finds the CFI row for an address."""

from contextlib import suppress
from typing import Self

from truestack.arch import Architecture
from truestack.errors import FormatError
from truestack.formats import cfi_lookup
from truestack.formats.eh_frame import FrameSection
from truestack.formats.elf import ElfFile
from truestack.formats.fde_index import FdeIndex
from truestack.model.rules import Rule, Saved, Where


class RuleTable:
    """Its rules all have the return address in the architecture's usual column."""

    def __init__(self, arch: Architecture, fdes: FdeIndex) -> None:
        self._arch, self._fdes = arch, fdes

    @classmethod
    def by_scanning(cls, arch: Architecture, section: FrameSection) -> Self:
        return cls(arch, FdeIndex.by_scanning(section))

    def rule_at(self, address: int) -> Rule | None:
        """None also where the FDE is damaged."""
        if (fde := self._fdes.covering(address)) is None:
            return None
        try:
            rule = cfi_lookup.rule_at(fde, address)
        except FormatError:
            return None
        if rule is None or (column := fde.cie.return_column) == self._arch.return_column:
            return rule
        return _returning_by(column, rule, self._arch)


def _returning_by(column: int, rule: Rule, arch: Architecture) -> Rule:
    """Copies the rule of a CIE's own return column to the usual one, where the walk looks."""
    if rule.signal_frame and column == arch.pc:
        return rule
    saved = {each.register: each for each in rule.saved}
    link = saved.get(column, Saved(column, Where.IN_REGISTER, column))
    saved[arch.return_column] = link._replace(register=arch.return_column)
    return rule._replace(saved=tuple(sorted(saved.values())))


def eh_frame_table(arch: Architecture, elf: ElfFile) -> RuleTable | None:
    if fdes := FdeIndex.from_header(elf):
        return RuleTable(arch, fdes)
    with suppress(FormatError):
        if section := elf.section(".eh_frame"):
            return RuleTable.by_scanning(arch, FrameSection(elf.contents(section), section.address))
    return None


def debug_frame_table(arch: Architecture, elf: ElfFile) -> RuleTable | None:
    with suppress(FormatError):
        if data := elf.section_data(".debug_frame"):
            return RuleTable.by_scanning(arch, FrameSection(data, 0, debug_frame=True))
    return None
