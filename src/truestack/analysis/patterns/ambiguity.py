"""Whether a pattern can take a backtracking matcher more than linear time.

It can if some text has many paths through it, all of which may then fail. Their number grows
exponentially if two different paths lead from a state back to it on one text. It grows as a power
if one text leads from a state to itself, from there to a second state, and from that to itself.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from truestack.analysis.patterns.automaton import Automaton, TooLargeError
from truestack.analysis.patterns.syntax import EVERYTHING, Node, UnknownSyntaxError, parse

_LONGEST_PATTERN = 10_000
_MOST_STEPS = 100_000

# Paths that read the same text, by the state in which each is.
_Paths = tuple[int, ...]


class Growth(StrEnum):
    EXPONENTIAL = "exponential"
    POLYNOMIAL = "polynomial"


class Ambiguity(NamedTuple):
    growth: Growth
    # The text of the repeat to mend.
    part: str
    # The later repeat that can match the same text. Without one, a polynomial `part` is run again
    # from each place at which the search starts.
    rival: str | None = None


@lru_cache(maxsize=256)
def ambiguity(pattern: str) -> Ambiguity | None:
    """None if it is linear, and also if it is too large or too odd to tell."""
    found: list[Ambiguity] = []
    try:
        pending: list[Node] = [parse(pattern)] if len(pattern) <= _LONGEST_PATTERN else []
        steps = iter(range(_MOST_STEPS))
        while pending:
            automaton = Automaton(pending.pop())
            search = _Search(automaton, steps)
            if exponential := search.exponential():
                return exponential
            found += filter(None, [search.polynomial()])
            pending += dict.fromkeys(automaton.lookarounds)
    except (UnknownSyntaxError, TooLargeError):
        pass
    return found[0] if found else None


class _Search:
    """Only states from which the match can still fail take part."""

    def __init__(self, automaton: Automaton, steps: Iterator[int]) -> None:
        self._loops, self._steps = automaton.loops, steps
        # The last state stands for the search, which skips any character and starts again.
        self._searching = len(automaton.characters)
        self._characters = [*automaton.characters, EVERYTHING]
        ways = [*automaton.next, dict.fromkeys([self._searching, *automaton.restarts], 1)]
        self._next = [
            {state: count for state, count in each.items() if state not in automaton.winning}
            for each in ways
        ]
        self._looping = [
            state
            for state, loops in enumerate(self._loops)
            if loops and state not in automaton.winning
        ]

    def exponential(self) -> Ambiguity | None:
        for state in self._looping:
            outermost = self._loops[state][0]
            inside = {each for each in self._looping if self._loops[each][0] is outermost}
            forks = [
                (a, b)
                for a, b in self._after((state, state), inside.issuperset)
                if a != b or self._next[state][a] > 1
            ]
            if self._leads(forks, (state, state), inside.issuperset):
                return Ambiguity(Growth.EXPONENTIAL, outermost.text)
        return None

    def polynomial(self) -> Ambiguity | None:
        for early, late in product([*self._looping, self._searching], self._looping):
            if early == late or not self._characters[early] & self._characters[late]:
                continue
            is_kept = self._staying_in_loops_of(early, late)
            if self._leads(
                self._after((early, early, late), is_kept), (early, late, late), is_kept
            ):
                rival = self._loops[late][-1].text
                if early == self._searching:
                    return Ambiguity(Growth.POLYNOMIAL, rival)
                return Ambiguity(Growth.POLYNOMIAL, self._loops[early][-1].text, rival)
        return None

    def _staying_in_loops_of(self, early: int, late: int) -> Callable[[_Paths], bool]:
        def outermost(state: int) -> object:
            return (
                self._loops[state][0] if state != self._searching and self._loops[state] else state
            )

        def shares_loop(a: int, b: int) -> bool:
            return a == b or outermost(a) is outermost(b)

        return lambda paths: shares_loop(paths[0], early) and shares_loop(paths[2], late)

    def _after(self, paths: _Paths, is_kept: Callable[[_Paths], bool]) -> Iterator[_Paths]:
        """Where one more character can take them."""
        for following in product(*(self._next[state] for state in paths)):
            if next(self._steps, None) is None:
                raise TooLargeError
            if is_kept(following):
                shared = EVERYTHING
                for state in following:
                    shared &= self._characters[state]
                if shared:
                    yield following

    def _leads(
        self, starts: Iterable[_Paths], goal: _Paths, is_kept: Callable[[_Paths], bool]
    ) -> bool:
        pending = list(starts)
        seen = set(pending)
        while pending and goal not in seen:
            new = [each for each in self._after(pending.pop(), is_kept) if each not in seen]
            seen.update(new)
            pending += new
        return goal in seen
