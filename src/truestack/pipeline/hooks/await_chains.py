"""Names the chains of awaits that agents/native/await_chains.c tells of by their numbers."""

from collections.abc import Iterable
from typing import NamedTuple

from truestack.model.builder import ProfileBuilder
from truestack.model.frames import UNRESOLVED, Frame, Owner, marker
from truestack.pipeline.hooks import hook_reasons
from truestack.pipeline.hooks.ring import Kind, Records
from truestack.pipeline.naming import all_doubted, name_all
from truestack.pipeline.process import FollowedProcess
from truestack.unwind.walk import Location

# The outermost frame of each chain, which says why it goes no further. Their places are the numbers
# of the chains that have no await, as `ChainEnd` in agents/native/promises.h.
CHAIN_ENDS = (
    marker("(async callers not seen)", unsure=hook_reasons.CALLERS_NOT_SEEN),
    marker("(nothing awaits it)"),
    marker("(its result goes to a callback)"),
    marker("(several wait for it)"),
    marker("(no longer awaited)"),
    marker("(async chain too long)"),
    marker("(outside any promise job)"),
)
NOT_SEEN = 0


class _Link(NamedTuple):
    # The await above it, or the number of a chain that is none of these.
    parent: "_Link | int"
    location: Location | None
    time: int
    repeats: bool
    # It and all above it are known to be in Node's own code.
    is_nodes: bool

    @property
    def frame(self) -> Frame:
        frames = (self.location and self.location.frames) or [UNRESOLVED]
        doubt = self.location and self.location.late_doubt
        if doubt and doubt[0] <= self.time:
            frames = all_doubted(frames, doubt[1])
        # A suspended function runs in no tier.
        return frames[0]._replace(tier=None, awaits=True, repeats=self.repeats)


class Chains:
    """Those of one isolate. An await is named as an interpreted frame is: from its bytecode, when
    the replay has come to the moment at which the hook read that address.
    """

    def __init__(self, process: FollowedProcess) -> None:
        self._process = process
        self._links: dict[int, _Link] = {}
        # Numbers only rise. The hook will not mention those up to the second again.
        self.named_up_to = self._forgotten_up_to = len(CHAIN_ENDS)

    def take(self, records: Records) -> None:
        kinds = records.slots["kind"]
        for link in records.slots[(kinds == Kind.LINK) | (kinds == Kind.REPEATED_LINK)].tolist():
            self._process.timeline.add_change(link[-1], self._name, link)
        for last in records.of(Kind.LINKS_FORGOTTEN)["a"].tolist():
            self._forgotten_up_to = last

    def frames(self, chain: int) -> list[Frame]:
        """One of `CHAIN_ENDS`, and then the awaits, outermost first."""
        frames, link = [], self._links.get(chain, chain)
        while isinstance(link, _Link):
            frames.append(link.frame)
            link = link.parent
        return [_end(link), *reversed(frames)]

    def is_nodes_own(self, chain: int) -> bool:
        return chain in self._links and self._links[chain].is_nodes

    def stacks(self, builder: ProfileBuilder, chains: Iterable[int]) -> list[int]:
        """The node for the `frames` of each. What they share is added once."""
        nodes: dict[int, int] = {}
        found = []
        for chain in chains:
            link, inner = self._links.get(chain, chain), []
            while isinstance(link, _Link) and id(link) not in nodes:
                inner.append(link)
                link = link.parent
            node = nodes[id(link)] if isinstance(link, _Link) else builder.stack([_end(link)])
            for link in reversed(inner):
                node = nodes[id(link)] = builder.stacks.add([builder.frame(link.frame)], node)
            found.append(node)
        return found

    def forget_all_but(self, wanted: Iterable[int]) -> None:
        """Keeps also those that the hook may yet mention."""
        kept, last = set(wanted), self._forgotten_up_to
        self._links = {at: link for at, link in self._links.items() if at > last or at in kept}

    def _name(self, record: tuple[int, ...]) -> None:
        kind, _, chain, parent, offset, bytecode, time = record
        if location := self._process.space.locate_interpreted([(bytecode, offset)]):
            name_all([location])
        above = self._links.get(parent, parent)
        is_nodes = _is_nodes(location) and (isinstance(above, int) or above.is_nodes)
        self._links[chain] = _Link(above, location, time, kind == Kind.REPEATED_LINK, is_nodes)
        self.named_up_to = chain


def _end(chain: int) -> Frame:
    return CHAIN_ENDS[chain if chain < len(CHAIN_ENDS) else NOT_SEEN]


def _is_nodes(location: Location | None) -> bool:
    frames = (location and location.frames) or ()
    return any(frame.function.owner in (Owner.RUNTIME, Owner.PROFILER) for frame in frames)
