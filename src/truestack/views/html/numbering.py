"""Numbers the functions, frames and stack nodes that a page needs, and leaves out the rest."""

from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.doubts import is_gap, passed_on
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.packages import package_of
from truestack.model.passes import subtree_sums
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.traits import RuntimeTraits, TierRank
from truestack.views.html.payload import Payload

T = TypeVar("T", bound=Hashable)


class Numbering(Generic[T]):
    def __init__(self, first: Iterable[T] = ()) -> None:
        self.numbers = {value: number for number, value in enumerate(first)}

    def __call__(self, value: T) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def values(self) -> list[T]:
        return list(self.numbers)


class Tables:
    """Number 0 of files, packages, tiers and doubts stands for none, as does line or column 0."""

    def __init__(self, payload: Payload, traits: RuntimeTraits) -> None:
        self._traits = traits
        self.payload = payload
        self.function: Numbering[Function] = Numbering()
        self.frame: Numbering[Frame] = Numbering()
        self.file: Numbering[str | None] = Numbering([None])
        self.package: Numbering[str | None] = Numbering([None])
        self.tier: Numbering[str | None] = Numbering([None])
        self.doubt: Numbering[str | None] = Numbering([None])

    def tree(self, profile: Profile) -> tuple[dict[str, Any], NDArray[np.int64]]:
        """The nodes that samples use, and each sample's node among them.

        Node 0 is a root above all stacks, with frame -1.
        """
        parents, leaves = profile.stack_parent, profile.samples["stack"]
        used = subtree_sums(parents, np.bincount(leaves, minlength=len(parents))) > 0
        renumbered = np.cumsum(used)
        parents = np.where(parents == NO_PARENT, 0, renumbered[parents])[used]
        distinct, inverse = np.unique(profile.stack_frame[used], return_inverse=True)
        numbers = [self.frame(profile.frames[frame]) for frame in distinct.tolist()]
        frames = np.array(numbers, np.int64)[inverse]
        callers = np.append(-1, frames)[parents]
        calls = _code_calls(callers + 1, frames, len(self.frame.numbers))
        columns = {"back": np.arange(len(parents)) - parents, **calls}
        tree = {name: self.payload.column(values) for name, values in columns.items()}
        return tree, renumbered[leaves]

    def place(self, frame: Frame) -> dict[str, int]:
        return {
            "fn": self.function(frame.function),
            "line": frame.line or 0,
            "column": frame.column or 0,
        }

    def document(self) -> dict[str, Any]:
        """Call it last: it holds what has been numbered so far."""
        column, frames = self.payload.column, self.frame.values()
        frame_columns = {
            "fn": column([self.function(each.function) for each in frames]),
            "line": column([each.line or 0 for each in frames]),
            "column": column([each.column or 0 for each in frames]),
            "tier": column([self.tier(each.tier) for each in frames]),
            "inlined": column([each.inlined for each in frames]),
            "awaits": column([each.awaits for each in frames]),
            "doubt": column([self.doubt(each.unsure) for each in frames]),
            "gap": column([is_gap(each, self._traits) for each in frames]),
        }
        passed = [self.doubt(each and passed_on(each)) for each in self.doubt.values()]
        functions = self.function.values()
        kind, owner = Numbering(Kind), Numbering(Owner)
        function_columns = {
            "name": [each.label for each in functions],
            "kind": column([kind(each.kind) for each in functions]),
            "owner": column([owner(each.owner) for each in functions]),
            "file": column([self.file(each.file) for each in functions]),
            "package": column([self.package(package_of(each)) for each in functions]),
            "line": column([each.line or 0 for each in functions]),
            "column": column([each.column or 0 for each in functions]),
            "bareName": [each.name if each.title else "" for each in functions],
        }
        return {
            "frames": frame_columns,
            "functions": function_columns,
            "kinds": kind.values(),
            "owners": owner.values(),
            "files": [file or "" for file in self.file.values()],
            "packages": [name or "" for name in self.package.values()],
            "tiers": [
                {"name": tier or "", "rank": rank, "slow": 0 <= rank < TierRank.OPTIMIZED}
                for tier in self.tier.values()
                for rank in [self._traits.tier_rank(tier) if tier else -1]
            ],
            "doubts": [doubt or "" for doubt in self.doubt.values()],
            "passedDoubts": passed,
        }


def _code_calls(
    callers: NDArray[np.int64], frames: NDArray[np.int64], frame_count: int
) -> dict[str, NDArray[np.int64]]:
    """Lists the frames that follow each frame, and gives each node's place in its caller's list.

    A frame calls few others, so these places compress several times better than frame numbers.
    """
    calls, call_of_node = np.unique(callers * frame_count + frames, return_inverse=True)
    call_callers, call_frames = np.divmod(calls, max(frame_count, 1))
    counts = np.bincount(call_callers, minlength=frame_count + 1)
    firsts = np.cumsum(counts) - counts
    return {
        "calleeCounts": counts,
        "calleeSteps": call_frames - call_callers,
        "choice": call_of_node - firsts[callers],
    }
