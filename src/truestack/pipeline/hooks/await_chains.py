"""Names the chains of awaits that agents/native/await_chains.c tells of by their numbers."""

from collections.abc import Iterable
from typing import NamedTuple

from truestack.model.frames import UNRESOLVED, Frame, marker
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
)
NOT_SEEN = 0


class _Link(NamedTuple):
    # The number of the chain that leads up to it is lower than its own.
    parent: "_Link | int"
    location: Location | None
    time: int
    repeats: bool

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
        return [CHAIN_ENDS[link if link < len(CHAIN_ENDS) else NOT_SEEN], *reversed(frames)]

    def forget_all_but(self, wanted: Iterable[int]) -> None:
        """Keeps also those that the hook may yet mention."""
        kept, last = set(wanted), self._forgotten_up_to
        self._links = {at: link for at, link in self._links.items() if at > last or at in kept}

    def _name(self, record: tuple[int, ...]) -> None:
        kind, _, chain, parent, offset, bytecode, time = record
        if location := self._process.space.locate_interpreted([(bytecode, offset)]):
            name_all([location])
        repeats = kind == Kind.REPEATED_LINK
        self._links[chain] = _Link(self._links.get(parent, parent), location, time, repeats)
        self.named_up_to = chain
