"""Finds a lost return address by reasoning backwards: an exit needs it where it was on entry."""

from collections import defaultdict

from truestack.arch import Architecture
from truestack.unwind.flow.effects import (
    GOES_ON,
    HAS_TARGET,
    WORD,
    Action,
    Control,
    Copy,
    IndexedStore,
    Store,
)
from truestack.unwind.flow.paths import Paths
from truestack.unwind.flow.values import CALLER_FP, RETURN_ADDRESS


def heights(arch: Architecture, paths: Paths) -> dict[int, int]:
    """The bytes still to be popped, at instructions that lead to a blind exit and nowhere else."""
    pending = [offset for offset in paths.exits if _leaves_blindly(arch, paths, offset)]
    if not pending:
        return {}
    sources = defaultdict(list)
    for offset in paths.instructions:
        for successor in _successors(paths, offset):
            sources[successor].append(offset)

    found = dict.fromkeys(pending, 0)
    while pending:
        offset = pending.pop()
        for source in sources[offset]:
            height = _height_before(arch, paths.instructions[source][1], found[offset])
            if height is not None and source not in found:
                found[source] = height
                pending.append(source)

    # The test of a loop that is still copying the return address leads to the exit too.
    pending = [
        successor
        for offset in found
        for successor in _successors(paths, offset)
        if successor not in found
    ]
    while pending:
        for source in sources[pending.pop()]:
            if found.pop(source, None) is not None:
                pending.append(source)
    return found


def _leaves_blindly(arch: Architecture, paths: Paths, offset: int) -> bool:
    known = paths.known[offset]
    if known.registers.get(arch.fp) != CALLER_FP or known.can_leave(arch):
        return False
    if known.holds(RETURN_ADDRESS):
        # A callee must have popped its arguments.
        return paths.instructions[offset][1].control is Control.RETURN
    # Code that was followed all the way and has no return address dropped it on purpose.
    return not known.anchor_is_cfa


def _successors(paths: Paths, offset: int) -> list[int]:
    length, action = paths.instructions[offset]
    following = [offset + length] if action.control in GOES_ON else []
    if action.control in HAS_TARGET and offset not in paths.exits:
        following.append(action.target)
    return [successor for successor in following if successor in paths.instructions]


def _height_before(arch: Architecture, action: Action, height: int) -> int | None:
    """None if the instruction may be the one that puts the return address or fp in place."""
    for effect in reversed(action.effects):
        if isinstance(effect, IndexedStore):
            if effect.base == arch.sp:
                return None
        elif isinstance(effect, Store):
            if (
                effect.base == arch.sp
                and effect.offset - WORD < height < effect.offset + effect.size
            ):
                return None
        elif isinstance(effect, Copy) and effect.target == effect.source == arch.sp:
            height += effect.offset
        elif effect.target in (arch.sp, arch.fp, arch.return_column):
            return None
    return height if height >= 0 else None
