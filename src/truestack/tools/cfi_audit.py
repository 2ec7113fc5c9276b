"""Compares a function's CFI with what its instructions do to the stack."""

from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple

from truestack.arch import AARCH64, Architecture
from truestack.model.rules import Rule, Saved, Where
from truestack.tools.dump_file import Function
from truestack.tools.rule_text import cfa_text, place_text, register_name
from truestack.tools.unwinding_records import Entry, Rows, rules_in
from truestack.unwind.flow.analyser import FrameFacts, explore
from truestack.unwind.flow.states import (
    CALLER_FP,
    RETURN_ADDRESS,
    WORD,
    Control,
    FrameState,
    Reached,
    Tracked,
    entry_state,
)

_AARCH64_RETURN = bytes.fromhex("c0035fd6")
_X86_RETURN = b"\xc3"


class Fault(NamedTuple):
    """An instruction at which a rule is proved wrong. What cannot be compared is no fault."""

    offset: int
    size: int
    subject: Literal["cfa"] | Tracked
    text: str
    # What the instructions say.
    state: FrameState


class Audit(NamedTuple):
    faults: tuple[Fault, ...] = ()
    instructions: int = 0
    compared_bytes: int = 0
    # The first rule is not that of a function just called, and was taken on trust.
    starts_with_frame: bool = False
    # The bytes are not the code that ran, so nothing was compared.
    is_false_code: bool = False


def has_false_code(arch: Architecture, function: Function) -> bool:
    """CPython 3.15 overwrites the end of each trampoline's record, to vary perf's build ids."""
    last = _AARCH64_RETURN if arch is AARCH64 else _X86_RETURN
    return function.load.name.startswith("py::") and not function.code.endswith(last)


def audit(arch: Architecture, code: bytes, entries: list[Entry]) -> Audit:
    rows = rules_in(entries)
    starts: dict[int, FrameFacts] = {}
    for entry in entries:
        if entry.rules and (facts := _facts_from(arch, entry.rules[0][1])):
            starts[entry.start] = facts
    if not starts:
        return Audit()
    starts_with_frame = 0 in starts and starts[0] != FrameFacts(arch, entry_state(arch))
    reached, strays = explore(arch, code, starts)
    if None in strays:
        return Audit(is_false_code=True)
    # Data may follow a call that never returns, as V8's jump tables follow its deopt exits.
    if before_data := [offset for offset in strays if offset is not None]:
        reached, _ = explore(arch, code, starts, before_data)
    result = _compare(arch, reached, rows)
    if result.faults and (restarts := _restarts(arch, reached, rows)):
        reached, _ = explore(arch, code, starts | restarts, before_data)
        result = _compare(arch, reached, rows)
    return result._replace(starts_with_frame=starts_with_frame)


def _facts_from(arch: Architecture, rule: Rule) -> FrameFacts | None:
    if rule.cfa_expression:
        return None
    places = _places(arch, rule)
    base = rule.cfa_register, rule.cfa_offset
    state = FrameState(None, None, places[CALLER_FP], places[RETURN_ADDRESS], other_base=base)
    return FrameFacts(arch, state)


def _places(arch: Architecture, rule: Rule) -> dict[Tracked, Saved]:
    saved = {entry.register: entry for entry in rule.saved}
    columns: dict[Tracked, int] = {RETURN_ADDRESS: arch.return_column, CALLER_FP: arch.fp}
    return {
        value: saved.get(column) or Saved(column, Where.IN_REGISTER, column)
        for value, column in columns.items()
    }


def _restarts(arch: Architecture, reached: dict[int, Reached], rows: Rows) -> dict[int, FrameFacts]:
    """A rule that changes right after a call says that the callee pops, or never returns."""
    offsets = [offset for offset, _ in rows]
    restarts = {}
    for offset, call in reached.items():
        if call.control is Control.CALL:
            end = following = offset + call.size
            while following in reached and reached[following].control is Control.PADDING:
                following += reached[following].size
            first, last = bisect_left(offsets, end), bisect_right(offsets, following)
            if first < last and (facts := _facts_from(arch, rows[last - 1][1])):
                restarts[offsets[last - 1]] = facts
    return restarts


def _compare(arch: Architecture, reached: dict[int, Reached], rows: Rows) -> Audit:
    offsets = [offset for offset, _ in rows]
    faults = []
    instructions = compared_bytes = 0
    verdicts: dict[tuple[int, int], tuple[bool, Fault | None]] = {}
    for offset, instruction in sorted(reached.items()):
        facts, size = instruction.facts, instruction.size
        row = bisect_right(offsets, offset) - 1
        # Padding and traps after a call may never run, and compilers give them any rule.
        if row < 0 or instruction.control in (Control.PADDING, Control.TRAP):
            continue
        if instruction.control is Control.CALL:
            # While the callee runs, the link register is no longer ours.
            facts = facts.during_call()
            compared, fault = _verdict(arch, facts, rows[row][1])
        else:
            if (row, id(facts)) not in verdicts:
                verdicts[row, id(facts)] = _verdict(arch, facts, rows[row][1])
            compared, fault = verdicts[row, id(facts)]
        instructions += compared
        compared_bytes += size * compared
        if fault:
            faults.append(fault._replace(offset=offset, size=size))
    return Audit(tuple(faults), instructions, compared_bytes)


def _verdict(arch: Architecture, facts: FrameFacts, rule: Rule) -> tuple[bool, Fault | None]:
    """Whether the rule could be compared with the code, and what is wrong with it."""
    places = _places(arch, rule)
    if rule.cfa_expression or places[RETURN_ADDRESS].where is Where.UNDEFINED:
        return False, None
    base = facts.in_register(rule.cfa_register)
    cfa = base + rule.cfa_offset if isinstance(base, int) else None
    if isinstance(base, str) or (cfa and facts.anchor_is_cfa):
        state = facts.state
        text = f"the rule has cfa={cfa_text(arch, rule)}, but {_true_cfa(arch, state, rule)}"
        return True, Fault(0, 0, "cfa", text, state)
    if cfa is None:
        return False, None
    for value, place in places.items():
        if not _is_at(arch, facts, value, place, cfa) and facts.holds(value):
            state = facts.state
            actual = state.caller_fp if value == CALLER_FP else state.return_address
            text = (
                f"the rule has the {value} in {place_text(arch, place)},"
                f" but it is in {place_text(arch, actual)}"
            )
            return True, Fault(0, 0, value, text, state)
    return facts.anchor_is_cfa, None


def _is_at(arch: Architecture, facts: FrameFacts, value: Tracked, place: Saved, cfa: int) -> bool:
    if not isinstance(place.operand, int):
        return True
    if place.where is Where.IN_REGISTER:
        return facts.in_register(place.operand) == value
    if place.where is not Where.AT_CFA_OFFSET or facts.in_slot(cfa + place.operand) == value:
        return True
    # Compilers leave the rule of a restored register in force until the function returns.
    top = facts.in_register(arch.sp)
    is_popped = isinstance(top, int) and cfa + place.operand + WORD <= top
    return is_popped and facts.in_register(place.register) == value


def _true_cfa(arch: Architecture, state: FrameState, rule: Rule) -> str:
    bases = {arch.sp: state.sp, arch.fp: state.fp}
    for register in (rule.cfa_register, arch.sp, arch.fp):
        if state.exact and (distance := bases.get(register)) is not None:
            text = f"the code has {register_name(arch, register)}{distance:+}"
            if state.return_address.where is Where.IN_REGISTER and arch.entry_cfa_offset:
                text += f" and the return address in {place_text(arch, state.return_address)}"
            return text
    return f"{register_name(arch, rule.cfa_register)} does not point into this frame"
