"""Compares a function's CFI with what its instructions do to the stack."""

from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple

from truestack.arch import AARCH64, Architecture
from truestack.model.rules import Rule, Saved, Where
from truestack.tools.dump_file import Function
from truestack.tools.rule_text import cfa_text, place_text, register_name
from truestack.tools.tables import Entry, Rows, rules_in
from truestack.unwind.flow import values
from truestack.unwind.flow.decoder import Decoder
from truestack.unwind.flow.effects import WORD, Control
from truestack.unwind.flow.paths import Explorer, Paths
from truestack.unwind.flow.states import FrameState, known_in, state_of
from truestack.unwind.flow.values import CALLER_FP, RETURN_ADDRESS, Known, Token
from truestack.unwind.frame_flow import entry_state

_AARCH64_RETURN = bytes.fromhex("c0035fd6")
_X86_RETURN = b"\xc3"


class Fault(NamedTuple):
    offset: int
    size: int
    subject: Literal["cfa"] | Token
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
    starts: dict[int, Known] = {}
    for entry in entries:
        if entry.rules and (known := _known_from(arch, entry.rules[0][1])):
            starts[entry.start] = known
    if not starts:
        return Audit()
    starts_with_frame = 0 in starts and starts[0] != known_in(arch, entry_state(arch))
    explorer = Explorer(Decoder(arch, code), callees_may_pop=False)
    paths = explorer.explore(starts)
    if None in paths.strays:
        return Audit(is_false_code=True)
    # Data may follow a call that never returns, as V8's jump tables follow its deopt exits.
    if before_data := [offset for offset in paths.strays if offset is not None]:
        paths = explorer.explore(starts, before_data)
    result = _compare(arch, paths, rows)
    if result.faults and (restarts := _restarts(arch, paths, rows)):
        result = _compare(arch, explorer.explore(starts | restarts, before_data), rows)
    return result._replace(starts_with_frame=starts_with_frame)


def _known_from(arch: Architecture, rule: Rule) -> Known | None:
    if rule.cfa_expression:
        return None
    known = Known({rule.cfa_register: -rule.cfa_offset}, {})
    for value, (_, where, operand) in _places(arch, rule).items():
        if where in (Where.AT_CFA_OFFSET, Where.IN_REGISTER) and isinstance(operand, int):
            places = known.slots if where is Where.AT_CFA_OFFSET else known.registers
            places.setdefault(operand, value)
    return known


def _places(arch: Architecture, rule: Rule) -> dict[Token, Saved]:
    saved = {entry.register: entry for entry in rule.saved}
    columns: dict[Token, int] = {RETURN_ADDRESS: arch.return_column, CALLER_FP: arch.fp}
    return {
        value: saved.get(column) or Saved(column, Where.IN_REGISTER, column)
        for value, column in columns.items()
    }


def _restarts(arch: Architecture, paths: Paths, rows: Rows) -> dict[int, Known]:
    """A rule that changes right after a call says that the callee pops, or never returns."""
    offsets = [offset for offset, _ in rows]
    restarts = {}
    for offset, (size, action) in paths.instructions.items():
        if action.control is Control.CALL:
            end = following = offset + size
            while following in paths.instructions:
                padding_size, step = paths.instructions[following]
                if step.control is not Control.PADDING:
                    break
                following += padding_size
            first, last = bisect_left(offsets, end), bisect_right(offsets, following)
            if first < last and (known := _known_from(arch, rows[last - 1][1])):
                restarts[offsets[last - 1]] = known
    return restarts


def _compare(arch: Architecture, paths: Paths, rows: Rows) -> Audit:
    offsets = [offset for offset, _ in rows]
    faults = []
    instructions = compared_bytes = 0
    verdicts: dict[tuple[int, int], tuple[bool, Fault | None]] = {}
    for offset in sorted(paths.known):
        known, (size, action) = paths.known[offset], paths.instructions[offset]
        row = bisect_right(offsets, offset) - 1
        # Padding and traps after a call may never run, and compilers give them any rule.
        if row < 0 or action.control in (Control.PADDING, Control.TRAP):
            continue
        if action.control is Control.CALL:
            # While the callee runs, the link register is no longer ours.
            known = values.after_call(arch, known, callee_may_pop=False)
            compared, fault = _verdict(arch, known, rows[row][1])
        else:
            if (row, id(known)) not in verdicts:
                verdicts[row, id(known)] = _verdict(arch, known, rows[row][1])
            compared, fault = verdicts[row, id(known)]
        instructions += compared
        compared_bytes += size * compared
        if fault:
            faults.append(fault._replace(offset=offset, size=size))
    return Audit(tuple(faults), instructions, compared_bytes)


def _verdict(arch: Architecture, known: Known, rule: Rule) -> tuple[bool, Fault | None]:
    """Whether the rule could be compared with the code, and what is wrong with it."""
    places = _places(arch, rule)
    if rule.cfa_expression or places[RETURN_ADDRESS].where is Where.UNDEFINED:
        return False, None
    base = known.address_in(rule.cfa_register)
    cfa = None if base is None else base + rule.cfa_offset
    if isinstance(known.registers.get(rule.cfa_register), str) or (cfa and known.anchor_is_cfa):
        state = state_of(arch, known)
        text = f"the rule has cfa={cfa_text(arch, rule)}, but {_true_cfa(arch, state, rule)}"
        return True, Fault(0, 0, "cfa", text, state)
    if cfa is None:
        return False, None
    for value, place in places.items():
        if not _is_at(arch, known, value, place, cfa) and known.holds(value):
            state = state_of(arch, known)
            actual = state.caller_fp if value == CALLER_FP else state.return_address
            text = (
                f"the rule has the {value} in {place_text(arch, place)},"
                f" but it is in {place_text(arch, actual)}"
            )
            return True, Fault(0, 0, value, text, state)
    return known.anchor_is_cfa, None


def _is_at(arch: Architecture, known: Known, value: Token, place: Saved, cfa: int) -> bool:
    if not isinstance(place.operand, int):
        return True
    if place.where is Where.IN_REGISTER:
        return known.registers.get(place.operand) == value
    if place.where is not Where.AT_CFA_OFFSET or known.slots.get(cfa + place.operand) == value:
        return True
    # Compilers leave the rule of a restored register in force until the function returns.
    top = known.address_in(arch.sp)
    is_popped = top is not None and cfa + place.operand + WORD <= top
    return is_popped and known.registers.get(place.register) == value


def _true_cfa(arch: Architecture, state: FrameState, rule: Rule) -> str:
    bases = {arch.sp: state.sp, arch.fp: state.fp}
    for register in (rule.cfa_register, arch.sp, arch.fp):
        if state.exact and (distance := bases.get(register)) is not None:
            text = f"the code has {register_name(arch, register)}{distance:+}"
            if state.return_address.where is Where.IN_REGISTER and arch.entry_cfa_offset:
                text += f" and the return address in {place_text(arch, state.return_address)}"
            return text
    return f"{register_name(arch, rule.cfa_register)} does not point into this frame"
