"""What registers and stack slots are known to hold, and how instructions and joins change that.

Stack addresses count from an anchor. That is the CFA until sp moves by an amount known only at run
time while nothing else points into the frame; from then on it is an arbitrary place in the stack.
"""

from typing import Final, Literal, NamedTuple

from truestack.arch import Architecture
from truestack.unwind.flow.effects import TRANSIT, WORD, Clobber, Copy, Effect, Load, Store

RETURN_ADDRESS: Final = "return address"
CALLER_FP: Final = "caller's fp"
Token = Literal["return address", "caller's fp"]
# An int is a stack address.
Value = int | Token


class Known(NamedTuple):
    """Never changed once built, so that instructions which change nothing share one."""

    registers: dict[int, Value]
    slots: dict[int, Value]
    anchor_is_cfa: bool = True

    def address_in(self, register: int) -> int | None:
        value = self.registers.get(register)
        return value if isinstance(value, int) else None

    def holds(self, value: Value) -> bool:
        return value in self.slots.values() or value in self.registers.values()

    def has_frame(self, arch: Architecture) -> bool:
        """Whether fp points at the caller's saved fp."""
        address = self.address_in(arch.fp)
        return address is not None and self.slots.get(address) == CALLER_FP

    def has_frame_record(self, arch: Architecture) -> bool:
        """Whether the return address is there too, so that following fp is all it takes."""
        address = self.address_in(arch.fp) or 0
        return self.has_frame(arch) and self.slots.get(address + WORD) == RETURN_ADDRESS

    def can_leave(self, arch: Architecture) -> bool:
        """Whether the return address is where a return or a tail call needs it."""
        if not arch.entry_cfa_offset:
            return self.registers.get(arch.return_column) == RETURN_ADDRESS
        top = self.address_in(arch.sp)
        return top is not None and self.slots.get(top) == RETURN_ADDRESS


def after(arch: Architecture, known: Known, effects: tuple[Effect, ...]) -> Known:
    if len(effects) == 1 and not _concerns(arch, known, effects[0]):
        return known
    changed = Known(dict(known.registers), dict(known.slots), known.anchor_is_cfa)
    for effect in effects:
        _apply(arch, changed, effect)
    changed.registers.pop(TRANSIT, None)
    return known if changed == known else _settled(arch, changed)


def _concerns(arch: Architecture, known: Known, effect: Effect) -> bool:
    """False for most instructions, which saves copying what is known."""
    tracked = known.registers
    if isinstance(effect, Clobber):
        return effect.target in tracked
    if isinstance(effect, Copy):
        return effect.target in tracked or effect.source in tracked
    if isinstance(effect, Load):
        return effect.target in tracked or effect.base in tracked
    return effect.base in tracked or effect.base == arch.sp


def _apply(arch: Architecture, known: Known, effect: Effect) -> None:
    registers, slots, _ = known
    if isinstance(effect, Clobber):
        registers.pop(effect.target, None)
    elif isinstance(effect, Copy):
        value = registers.get(effect.source)
        if effect.offset:
            value = value + effect.offset if isinstance(value, int) else None
        _put(registers, effect.target, value)
    elif isinstance(effect, Load):
        pops_fp = (effect.target, effect.base) == (arch.fp, arch.sp)
        frame = known.address_in(arch.fp)
        if pops_fp and arch.sp not in registers and frame is not None and known.has_frame(arch):
            # Whatever happened to sp, an epilogue reads the saved fp from where it was saved.
            registers[arch.sp] = frame - effect.offset
        base = known.address_in(effect.base)
        _put(registers, effect.target, None if base is None else slots.get(base + effect.offset))
    elif isinstance(effect, Store):
        if (base := known.address_in(effect.base)) is not None:
            start = base + effect.offset
            for slot in [slot for slot in slots if start - WORD < slot < start + effect.size]:
                del slots[slot]
            value = None if effect.source is None else registers.get(effect.source)
            # Of spilled stack addresses only fp's matters: a nested frame restores it.
            if not isinstance(value, int) or value == registers.get(arch.fp):
                _put(slots, start, value)
    elif effect.base == arch.sp and arch.sp not in registers and not known.has_frame(arch):
        # Frameless code that made room and now fills it is shifting its arguments along.
        slots.clear()


def _put(places: dict[int, Value], place: int, value: Value | None) -> None:
    if value is None:
        places.pop(place, None)
    else:
        places[place] = value


def _settled(arch: Architecture, known: Known) -> Known:
    """Forgets slots that were popped, and takes a new anchor when the old one is of no use."""
    registers, slots, anchor_is_cfa = known
    top = known.address_in(arch.sp)
    if top is not None:
        live = {slot: value for slot, value in slots.items() if slot >= top}
        return Known(registers, live, anchor_is_cfa)
    held = {register: value for register, value in registers.items() if isinstance(value, str)}
    needs_slots = any(value not in held.values() for value in slots.values())
    if len(held) < len(registers) and needs_slots:
        return known
    return Known({**held, arch.sp: 0}, {}, anchor_is_cfa=False)


def after_call(arch: Architecture, known: Known, *, callee_may_pop: bool) -> Known:
    """JITs choose their own conventions, so a callee is trusted with sp and fp alone."""
    kept = (arch.fp,) if callee_may_pop and known.has_frame(arch) else (arch.sp, arch.fp)
    if all(register in kept for register in known.registers):
        return known
    registers = {name: value for name, value in known.registers.items() if name in kept}
    return _settled(arch, Known(registers, known.slots, known.anchor_is_cfa))


def joined(arch: Architecture, old: Known, new: Known) -> Known:
    """What holds on both of two paths, counted from the anchor of `old`."""
    # Paths that pushed different amounts can still agree when seen from sp, or from fp.
    shifts = {
        ours - theirs
        for register in old.registers
        if (ours := old.address_in(register)) is not None
        and (theirs := new.address_in(register)) is not None
    }
    options = [_common(arch, old, new, shift) for shift in sorted(shifts, key=abs) or [0]]
    return max(options, key=lambda known: known.holds(RETURN_ADDRESS) + known.holds(CALLER_FP))


def _common(arch: Architecture, old: Known, new: Known, shift: int) -> Known:
    def moved(value: Value | None) -> Value | None:
        return value + shift if isinstance(value, int) else value

    registers = {r: v for r, v in old.registers.items() if moved(new.registers.get(r)) == v}
    slots = {s: v for s, v in old.slots.items() if moved(new.slots.get(s - shift)) == v}
    anchor_is_cfa = old.anchor_is_cfa and new.anchor_is_cfa and shift == 0
    return _settled(arch, Known(registers, slots, anchor_is_cfa))


def contradict(arch: Architecture, one: Known, other: Known) -> bool:
    """Whether no compiler would let two paths with these frames meet."""
    if one.has_frame(arch) and other.has_frame(arch):
        return one.anchor_is_cfa and other.anchor_is_cfa and _differ(arch.fp, one, other)
    both = joined(arch, one, other)
    return (one.anchor_is_cfa and other.anchor_is_cfa and _differ(arch.sp, one, other)) or any(
        one.holds(value) and other.holds(value) and not both.holds(value)
        for value in (RETURN_ADDRESS, CALLER_FP)
    )


def _differ(register: int, one: Known, other: Known) -> bool:
    return len({one.address_in(register), other.address_in(register)} - {None}) == 2
