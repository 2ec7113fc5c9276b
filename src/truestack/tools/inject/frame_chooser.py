"""Chooses each function's unwinding rules: its own, its own mended, or ones read from its code."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from truestack.arch import Architecture
from truestack.emit.eh_frame_writer import Preamble
from truestack.formats import cfi
from truestack.model.rules import Rule, Where
from truestack.tools.cfi_audit import Fault, audit, has_false_code
from truestack.tools.dump_file import Function
from truestack.tools.inject.cfi_encoder import encode, plain_preamble
from truestack.tools.unwinding_records import Entry, Rows, rules_in
from truestack.unwind.frame_flow import FlowRules, frame_pointer_rule, rule_for


class Frame(NamedTuple):
    """The contents of an FDE. `start` counts from the function's first byte."""

    start: int
    size: int
    preamble: Preamble
    instructions: bytes


class FrameChooser:
    """Code is followed only where a sample points into it, which keeps a large dump quick."""

    def __init__(self, arch: Architecture | None, repairs: Counter[str]) -> None:
        self._arch = arch
        self._repairs = repairs
        self._studied: dict[tuple[bytes, bytes | None], tuple[list[Frame], str | None]] = {}

    def frames(self, function: Function, *, seen: bool) -> list[Frame]:
        tables = function.tables
        entries = tables.repaired(function.load.size) if tables else []
        if tables and entries and not tables.fits(function.load.size):
            self._repairs["FDE ranges"] += 1
        if not seen or self._arch is None or has_false_code(self._arch, function):
            return [_as_written(entry) for entry in entries]
        key = (function.code, tables and tables.frame)
        if key not in self._studied:
            self._studied[key] = _study(self._arch, function, entries)
        frames, repair = self._studied[key]
        if repair:
            self._repairs[repair] += 1
        return frames


def _as_written(entry: Entry) -> Frame:
    cie = entry.fde.cie
    marks = "".join(letter for letter in cie.augmentation if letter in "SB")
    alignments = (cie.code_alignment, cie.data_alignment)
    preamble = Preamble(*alignments, cie.return_column % 256, cie.instructions, marks)
    return Frame(entry.start, entry.size, preamble, entry.fde.instructions)


def _study(
    arch: Architecture, function: Function, entries: list[Entry]
) -> tuple[list[Frame], str | None]:
    code = function.code
    if entries and all(_is_usable(arch, entry) for entry in entries):
        written = rules_in(entries)
        faults = audit(arch, code, entries).faults
        rows = _mended(arch, written, faults)
        rows = tuple((offset, _without_popped_fp(arch, rule)) for offset, rule in rows)
        if rows == written and all(map(_can_move, entries)):
            return [_as_written(entry) for entry in entries], None
        repair = "wrong rules" if faults else None
    else:
        # An empty header promises a frame pointer, and is no fault.
        promised = function.tables is not None and not function.tables.frame
        rows = _derived(arch, code, keeps_frame_pointer=promised)
        repair = None if promised else "missing rules"
    return [Frame(0, len(code), plain_preamble(arch), encode(rows, len(code)))], repair


def _is_usable(arch: Architecture, entry: Entry) -> bool:
    return bool(entry.rules) and entry.fde.cie.return_column == arch.return_column


def _can_move(entry: Entry) -> bool:
    """Not if the program names an address, as DW_CFA_set_loc does."""
    moved = entry.fde._replace(start=entry.fde.start - 1)
    return entry.rules == tuple((at - moved.start, rule) for at, rule in cfi.rows(moved))


def _mended(arch: Architecture, rows: Rows, faults: Sequence[Fault]) -> Rows:
    offsets = [offset for offset, _ in rows]
    mended = dict(rows)
    followed = (arch.fp, arch.return_column)
    for fault in faults:
        written = rows[bisect_right(offsets, fault.offset) - 1][1]
        if not fault.state.lost:
            rule = rule_for(arch, fault.state)
            others = [each for each in written.saved if each.register not in followed]
            saved = sorted([*rule.saved, *others]) if fault.state.exact else rule.saved
            mended[fault.offset] = rule._replace(saved=tuple(saved))
            mended.setdefault(fault.offset + fault.size, written)
    return tuple(sorted(mended.items()))


def _without_popped_fp(arch: Architecture, rule: Rule) -> Rule:
    """A sample holds no stack below sp, so perf fails on a rule that still points there."""
    if rule.cfa_register != arch.sp or rule.cfa_expression:
        return rule
    for saved in rule.saved:
        register, where, offset = saved
        in_slot = (register, where) == (arch.fp, Where.AT_CFA_OFFSET)
        if in_slot and isinstance(offset, int) and offset < -rule.cfa_offset:
            return rule._replace(saved=tuple(each for each in rule.saved if each != saved))
    return rule


def _derived(arch: Architecture, code: bytes, *, keeps_frame_pointer: bool) -> Rows:
    """Where the code says nothing, follow the frame pointer, as perf would without any rule."""
    fallback = frame_pointer_rule(arch)
    table = FlowRules(arch, code, keeps_frame_pointer=keeps_frame_pointer).table()
    if any(state and state.caller_fp.where is Where.UNDEFINED for _, state in table):
        # It tears down a frame that it did not build, so it was not entered by a call.
        return ((0, fallback),)
    return tuple(
        (offset, fallback if state is None or state.lost else rule_for(arch, state))
        for offset, state in table
    )
