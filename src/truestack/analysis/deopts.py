"""Groups deopts into sites, ranked by what they cost."""

from typing import NamedTuple

import numpy as np

from truestack.analysis.amounts import is_timed
from truestack.analysis.deopt_cost import NO_DEOPT, attribute_to_deopts
from truestack.analysis.selection import one_event
from truestack.model.frames import Frame, Function, Owner
from truestack.model.profile import Deopt, Profile

# Each tier, and each entry into a running loop, may meet the same surprise once.
LOOP_COUNT = 5


class DeoptSite(NamedTuple):
    """The deopts of one function, at one check, for one reason."""

    function: Function
    kind: str
    reason: str
    explanation: str
    # Innermost first.
    stack: tuple[Frame, ...]
    events: tuple[Deopt, ...]
    # None when the profile has no timed samples to estimate them from.
    slower_ns: int | None
    compiling_ns: int | None
    # The samples behind that estimate.
    samples: int
    # One thread kept optimizing the function, only to fail here again.
    loop: bool

    @property
    def cost_ns(self) -> int | None:
        return None if self.slower_ns is None else self.slower_ns + (self.compiling_ns or 0)

    @property
    def check(self) -> Frame:
        """The innermost frame, which is the place to mend."""
        return self.stack[0] if self.stack else Frame(self.function)

    @property
    def tiers(self) -> list[str]:
        return list(dict.fromkeys(event.tier for event in self.events if event.tier))

    @property
    def routine(self) -> bool:
        return self.events[0].routine

    @property
    def in_runtime(self) -> bool:
        functions = (self.function, *(frame.function for frame in self.stack))
        return all(function.owner is Owner.RUNTIME for function in functions)

    @property
    def notable(self) -> bool:
        """Whether default views show it."""
        return not self.routine and not self.in_runtime


def deopt_sites(profile: Profile) -> list[DeoptSite]:
    """Every site, costliest first and then commonest. Give it the profile before folding."""
    if not profile.deopts:
        return []
    profile = one_event(profile)
    groups: dict[object, list[int]] = {}
    for index, deopt in enumerate(profile.deopts):
        places = tuple(frame[:3] for frame in deopt.stack)
        groups.setdefault((deopt.function, deopt.kind, deopt.reason, places), []).append(index)

    charges, rounds = attribute_to_deopts(profile)
    # Rows: time and samples in slower tiers, then the same for compiling.
    costs = np.array(
        [
            np.bincount(charged - NO_DEOPT, profile.samples[column], len(profile.deopts) + 1)[1:]
            for charged in charges
            for column in ("weight_ns", "count")
        ]
    )
    timed = is_timed(profile)
    sites = []
    for indexes in groups.values():
        first = profile.deopts[indexes[0]]
        slower, slower_samples, compiling, compiling_samples = costs[:, indexes].sum(axis=1)
        events = tuple(profile.deopts[index] for index in indexes)
        by_process = np.bincount([event.process for event in events], rounds[indexes])
        sites.append(
            DeoptSite(
                first.function,
                first.kind,
                first.reason,
                first.explanation,
                first.stack,
                events,
                int(slower) if timed else None,
                int(compiling) if timed else None,
                int(slower_samples + compiling_samples),
                not first.routine and round(by_process.max()) >= LOOP_COUNT,
            )
        )
    return sorted(sites, key=lambda site: (-(site.cost_ns or 0), -site.samples, -len(site.events)))
