"""Checks that follow the machine code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

from truestack.arch import Architecture
from truestack.formats.text import counted
from truestack.tools.cfi_audit import Audit, audit, has_false_code
from truestack.tools.check.dump_findings import Findings
from truestack.tools.dump_file import Function
from truestack.unwind.flow.decoder import disassemble
from truestack.unwind.flow.states import CALLER_FP
from truestack.unwind.frame_flow import FlowRules, Shape, holds_no_code

# Starting on a function takes about as long as following this many bytes.
_START_COST = 200

_Item = TypeVar("_Item")


@dataclass
class Coverage:
    """Of the functions that have CFI."""

    functions: int = 0
    followed_functions: int = 0
    bytes: int = 0
    compared_bytes: int = 0
    compared_instructions: int = 0
    # Whether functions were left out to save time.
    sampled: bool = False


def spread(items: Sequence[_Item], sizes: Sequence[int], budget: int | None) -> Iterator[_Item]:
    """As many items as the budget of bytes pays for, taken evenly from first to last."""
    total = sum(sizes) + _START_COST * len(sizes)
    share = 1.0 if budget is None or total <= budget else budget / total
    for index, item in enumerate(items):
        if ceil((index + 1) * share) > ceil(index * share):
            yield item


def check_code(
    arch: Architecture, functions: list[Function], budget: int | None, findings: Findings
) -> Coverage:
    coverage = Coverage()
    # Stubs and trampolines come in thousands of copies, and one audit serves them all.
    alike: dict[tuple[bytes, bytes], list[Function]] = {}
    for function in functions:
        if is_blank := holds_no_code(function.code):
            message = (
                f"its instructions begin {function.code[:4].hex(' ')}, as unfilled memory does"
            )
            findings.add("blank-code", function.load, message)
        if function.tables and function.tables.entries:
            coverage.functions += 1
            coverage.bytes += function.load.size
            if has_false_code(arch, function):
                message = "CPython replaced the recorded bytes, so its CFI cannot be checked"
                findings.add("false-code", function.load, message)
            elif (
                not is_blank
                and function.tables.entries[0].fde.cie.return_column == arch.return_column
            ):
                alike.setdefault((function.code, function.tables.frame), []).append(function)
    chosen = list(spread(list(alike.values()), [len(code) for code, _ in alike], budget))
    coverage.sampled = len(chosen) < len(alike)
    for group in chosen:
        first = group[0]
        assert first.tables is not None
        result = audit(arch, first.code, first.tables.repaired(first.load.size))
        coverage.followed_functions += len(group) * (not result.is_false_code)
        coverage.compared_bytes += len(group) * result.compared_bytes
        coverage.compared_instructions += len(group) * result.instructions
        for code, message in _messages(arch, first.code, result):
            for function in group:
                findings.add(code, function.load, message)
    return coverage


def check_frame_pointers(arch: Architecture, functions: list[Function], findings: Findings) -> None:
    """A header without a table tells perf that the function keeps a frame pointer."""
    alike: dict[bytes, list[Function]] = {}
    for function in functions:
        tables, code = function.tables, function.code
        if tables and not any(tables.frame) and not holds_no_code(code):
            alike.setdefault(code, []).append(function)
    for code, copies in alike.items():
        if FlowRules(arch, code, keeps_frame_pointer=False).shape is Shape.FRAMELESS_FUNCTION:
            for function in copies:
                message = "it has an empty table in place of CFI, but builds no frame"
                findings.add("no-frame-pointer", function.load, message)


def _messages(arch: Architecture, code: bytes, result: Audit) -> Iterator[tuple[str, str]]:
    if result.is_false_code:
        yield "false-code", "a path runs into bytes that are no instruction, or past the end"
    if result.starts_with_frame:
        yield "cfi-entry", "its first rule is not that of a function just called"
    for finding, about_fp in (("cfi-mismatch", False), ("cfi-frame-pointer", True)):
        faults = [fault for fault in result.faults if (fault.subject == CALLER_FP) == about_fp]
        if faults:
            offset, size, _, text, _ = faults[0]
            _, _, mnemonic, operands = next(disassemble(arch, code[offset : offset + size], offset))
            instruction = f"{mnemonic} {operands}".strip()
            total = f" ({counted(len(faults), 'instruction')} in all)" if len(faults) > 1 else ""
            yield finding, f"at +{offset:#x}, `{instruction}`, {text}{total}"
