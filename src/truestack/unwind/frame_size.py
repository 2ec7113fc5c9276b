"""How far sp is from the frame pointer in a compiled function, whose callees pop nothing."""

from truestack.arch import Architecture
from truestack.unwind.flow.analyser import FrameFacts, decoded, explore
from truestack.unwind.flow.states import Control, FrameState, Reached, entry_state

_MOST_CASES = 256


def state_in_compiled(arch: Architecture, code: bytes, offset: int) -> FrameState | None:
    """Before the instruction that holds `offset`. `sp` is None unless all paths agree on it."""
    entries = {0: FrameFacts(arch, entry_state(arch))}
    for _ in range(_MOST_CASES):
        reached = explore(arch, code, entries)[0]
        for start, each in reached.items():
            if start <= offset < start + each.size:
                return each.facts.state
        # The rest is reached through jump tables, and starts with the frame of their jumps.
        jumps = [each.facts for each in reached.values() if each.control is Control.INDIRECT_JUMP]
        framed = {facts.state: facts for facts in jumps if facts.state and facts.state.fp}
        case = _first_unreached(arch, code, reached)
        if len(framed) != 1 or case is None or case in entries:
            return None
        entries[case] = framed.popitem()[1]
    return None


def _first_unreached(arch: Architecture, code: bytes, reached: dict[int, Reached]) -> int | None:
    offset = 0
    while found := reached.get(offset) or decoded(arch, code, offset):
        if offset not in reached and found.control not in (Control.PADDING, Control.TRAP):
            return offset
        offset += found.size
    return None
