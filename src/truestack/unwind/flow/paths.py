"""Carries what is known along every path through a piece of code."""

import heapq
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from truestack.unwind.flow import values
from truestack.unwind.flow.decoder import Decoder
from truestack.unwind.flow.effects import GOES_ON, HAS_TARGET, Action, Control
from truestack.unwind.flow.values import RETURN_ADDRESS, Known

# Each round can uncover more calls that never return; real code needs two at most.
_MOST_ROUNDS = 4
# A join can only lose facts, so this is a guard against hostile bytes and not a tuning.
_MOST_VISITS_PER_BYTE = 16
_NEXT = Control.NEXT


@dataclass
class Paths:
    """What exploring found. Keys are the offsets of instructions."""

    known: dict[int, Known] = field(default_factory=dict)
    instructions: dict[int, tuple[int, Action]] = field(default_factory=dict)
    # Returns, indirect jumps and jumps out of the code.
    exits: set[int] = field(default_factory=set)
    # Where the explorer was told to stop, and with what it arrived there.
    stops: list[tuple[int, Known]] = field(default_factory=list)
    # For each path that ran into bytes that are no instruction, or past the last one: where the
    # latest call on it returns to, or None if it made no call.
    strays: set[int | None] = field(default_factory=set)


@dataclass
class Explorer:
    decoder: Decoder
    callees_may_pop: bool
    ends_at_frameless_calls: bool = False
    stops_at: Callable[[int, Known], bool] | None = None

    def explore(self, entries: Mapping[int, Known], never_returned_to: Iterable[int] = ()) -> Paths:
        # Nothing marks a call that never returns. It shows when the code after it is also
        # the target of a jump, and that jump brings another frame.
        dead_ends = set(never_returned_to)
        for _ in range(_MOST_ROUNDS):
            found = len(dead_ends)
            paths = self._round(entries, dead_ends)
            if len(dead_ends) == found:
                break
        return paths

    def _round(self, entries: Mapping[int, Known], dead_ends: set[int]) -> Paths:
        decoder, arch, size = self.decoder, self.decoder.arch, len(self.decoder.code)
        paths = Paths()
        only_after_call: set[int] = set()
        # Lowest offset first, so that most joins see all their paths before going on.
        pending: list[tuple[int, bool, int, int | None, Known]] = [
            (offset, False, 0, None, known) for offset, known in entries.items()
        ]
        heapq.heapify(pending)
        visits = 0
        while pending and visits <= size * _MOST_VISITS_PER_BYTE:
            offset, from_call, _, last_return, known = heapq.heappop(pending)
            while not (from_call and offset in dead_ends):
                visits += 1
                if self.stops_at and self.stops_at(offset, known):
                    paths.stops.append((offset, known))
                    break
                old = paths.known.get(offset)
                if old is None:
                    if (instruction := decoder.at(offset)) is None:
                        if not from_call:
                            paths.strays.add(last_return)
                        break
                    paths.instructions[offset] = instruction
                    if from_call:
                        only_after_call.add(offset)
                else:
                    one_follows_call = from_call != (offset in only_after_call)
                    if one_follows_call and values.contradict(arch, old, known):
                        if not from_call:
                            dead_ends.add(offset)
                        break
                    if not from_call:
                        only_after_call.discard(offset)
                    if known == old or (known := values.joined(arch, old, known)) == old:
                        break
                paths.known[offset] = known

                length, (control, effects, target) = paths.instructions[offset]
                if effects:
                    known = values.after(arch, known, effects)
                if control is _NEXT:
                    offset, from_call = offset + length, False
                    continue
                if control is Control.CALL:
                    if not self.ends_at_frameless_calls or known.address_in(arch.fp) is not None:
                        known = values.after_call(arch, known, callee_may_pop=self.callees_may_pop)
                        offset += length
                        heapq.heappush(pending, (offset, True, visits, offset, known))
                    break
                # A jump to the start that has lost its bearings is a tail call to itself.
                inside = 0 < target < size or (target == 0 and known.holds(RETURN_ADDRESS))
                if control in HAS_TARGET and inside:
                    heapq.heappush(pending, (target, False, visits, last_return, known))
                elif control not in (Control.PADDING, Control.TRAP):
                    paths.exits.add(offset)
                if control not in GOES_ON:
                    break
                offset, from_call = offset + length, from_call and control is Control.PADDING
        return Paths() if pending else paths
