"""Groups deopts into sites, ranked by what they cost."""

from typing import NamedTuple

import numpy as np

from truestack.analysis.amounts import is_cpu_time
from truestack.analysis.deopt_cost import NO_DEOPT, attribute_to_deopts
from truestack.analysis.selection import one_event, with_samples
from truestack.model.frames import Frame, Function, Owner
from truestack.model.metrics import Metric
from truestack.model.profile import Deopt, Profile
from truestack.model.shapes import SeenShapes, shapes_at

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
    # Those that pass the filters. If none does, the chosen samples still pay for `earlier` ones.
    events: tuple[Deopt, ...]
    # None when the profile has no timed samples to estimate them from.
    slower_ns: int | None
    compiling_ns: int | None
    # The samples behind that estimate.
    samples: int
    # One thread kept optimizing the function, only to fail here again.
    loop: bool
    earlier: tuple[Deopt, ...] = ()
    # Those that its check has met, if it is one of shapes.
    shapes: SeenShapes | None = None

    @property
    def causes(self) -> tuple[Deopt, ...]:
        """Never empty."""
        return self.events or self.earlier

    @property
    def cost_ns(self) -> int | None:
        return None if self.slower_ns is None else self.slower_ns + (self.compiling_ns or 0)

    @property
    def check(self) -> Frame:
        """The innermost frame, which is the place to mend."""
        return self.stack[0] if self.stack else Frame(self.function)

    @property
    def tiers(self) -> list[str]:
        return list(dict.fromkeys(event.tier for event in self.causes if event.tier))

    @property
    def routine(self) -> bool:
        return self.causes[0].routine

    @property
    def in_runtime(self) -> bool:
        functions = (self.function, *(frame.function for frame in self.stack))
        return all(function.owner is Owner.RUNTIME for function in functions)

    @property
    def notable(self) -> bool:
        """Whether default views show it."""
        return not self.routine and not self.in_runtime


def site_key(deopt: Deopt) -> object:
    """Equal for the deopts of one site."""
    places = tuple((frame.function, frame.line, frame.column) for frame in deopt.stack)
    return deopt.function, deopt.kind, deopt.reason, places


def deopt_sites(profile: Profile, whole: Profile | None = None) -> list[DeoptSite]:
    """Every site, costliest first and then commonest. Give it the profile before folding.

    With `whole`, the profile before filters, a site costs what it is charged with there among the
    chosen samples. So the costs of two halves of a run add up.
    """
    whole = whole or profile
    if not whole.deopts:
        return []
    profile, whole = one_event(profile), one_event(whole.showing(Metric.CPU))
    groups: dict[object, list[int]] = {}
    for index, deopt in enumerate(whole.deopts):
        groups.setdefault(site_key(deopt), []).append(index)

    has_costs = profile.metric is Metric.CPU
    samples = profile.samples if has_costs else profile.samples[:0]
    charges, rounds = attribute_to_deopts(whole, with_samples(whole, samples))
    # Rows: time and samples in slower tiers, then the same for compiling.
    costs = np.array(
        [
            np.bincount(charged - NO_DEOPT, samples[column], len(whole.deopts) + 1)[1:]
            for charged in charges
            for column in ("value", "count")
        ]
    )
    timed = is_cpu_time(profile) and not whole.run.summed
    chosen = set(map(id, profile.deopts))
    start = samples["time_ns"].min() if len(samples) else 0
    sites = []
    for indexes in groups.values():
        deopts = [whole.deopts[index] for index in indexes]
        slower, slower_samples, compiling, compiling_samples = costs[:, indexes].sum(axis=1)
        events = tuple(deopt for deopt in deopts if id(deopt) in chosen)
        earlier = () if events else tuple(deopt for deopt in deopts if deopt.time_ns <= start)
        if not events and not (earlier and timed and slower + compiling):
            continue
        first = deopts[0]
        checks_shape = first.stack and first.reason in whole.traits.shape_deopts
        by_process = np.bincount([deopt.process for deopt in deopts], rounds[indexes])
        sites.append(
            DeoptSite(
                function=first.function,
                kind=first.kind,
                reason=first.reason,
                explanation=first.explanation,
                stack=first.stack,
                events=events,
                slower_ns=int(slower) if timed else None,
                compiling_ns=int(compiling) if timed else None,
                samples=int(slower_samples + compiling_samples),
                loop=not first.routine and round(by_process.max()) >= LOOP_COUNT,
                earlier=earlier,
                shapes=shapes_at(whole.shapes, first.stack[0]) if checks_shape else None,
            )
        )
    return sorted(sites, key=lambda site: (-(site.cost_ns or 0), -site.samples, -len(site.events)))
