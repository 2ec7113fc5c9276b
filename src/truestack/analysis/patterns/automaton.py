"""The paths that a backtracking matcher can take through a pattern.

There is a state for each set of characters in the pattern, as in Glushkov's construction. Unlike
that, this one counts the ways from one state to the next, since a matcher tries each of them.
"""

from collections import Counter
from typing import NamedTuple

from truestack.analysis.patterns.syntax import Characters, Check, Choice, Node, Repeat, Series

_MOST_STATES = 500
# A repeat that allows more turns than this counts as endless, and needs no more than this.
_MOST_COPIES = 8


class TooLargeError(Exception):
    pass


class _Piece(NamedTuple):
    """How a part of a pattern is entered and left. The default is the empty pattern."""

    last: frozenset[int] = frozenset()
    may_be_empty: bool = True
    # The first states that no `^` guards.
    first_anywhere: frozenset[int] = frozenset()
    may_be_empty_anywhere: bool = True
    # Of `last`, those that no check follows.
    last_unchecked: frozenset[int] = frozenset()
    may_be_empty_unchecked: bool = True


class Automaton:
    """States are indexes in the lists."""

    def __init__(self, pattern: Node) -> None:
        """Raises TooLargeError."""
        self.characters: list[int] = []
        # The number of ways to each next state.
        self.next: list[Counter[int]] = []
        # The endless repeats around each state, outermost first.
        self.loops: list[tuple[Repeat, ...]] = []
        # They are matched apart from the rest.
        self.lookarounds: list[Node] = []
        whole = self._piece(pattern, ())
        # The matcher has won once it is in one of these, and goes back no further.
        self.winning = whole.last_unchecked
        # A search tries these again at each place in the text.
        self.restarts = frozenset() if whole.may_be_empty_unchecked else whole.first_anywhere

    def _piece(self, node: Node, loops: tuple[Repeat, ...]) -> _Piece:
        match node:
            case Characters():
                if len(self.characters) == _MOST_STATES:
                    raise TooLargeError
                own = frozenset({len(self.characters)})
                self.characters.append(node.members)
                self.next.append(Counter())
                self.loops.append(loops)
                return _Piece(own, False, own, False, own, False)
            case Check():
                self.lookarounds += [node.body] if node.body else []
                return _Piece(may_be_empty_anywhere=not node.is_start, may_be_empty_unchecked=False)
            case Series():
                piece = _Piece()
                for part in node.parts:
                    piece = self._joined(piece, self._piece(part, loops))
                return piece
            case Choice():
                piece, *others = (self._piece(each, loops) for each in node.options)
                for other in others:
                    piece = _either(piece, other)
                return piece
            case Repeat():
                return self._repeated(node, loops)

    def _repeated(self, node: Repeat, loops: tuple[Repeat, ...]) -> _Piece:
        least, before = min(node.least, _MOST_COPIES), len(self.characters)
        is_endless = node.most is None or node.most - node.least > _MOST_COPIES
        rest = self._piece(node.body, (*loops, node) if is_endless else loops)
        if len(self.characters) == before:  # copies of nothing would cost time, and no states
            return rest if least else _either(rest, _Piece())
        if is_endless:
            self._link(rest, rest)
            copies = [False] * (least - 1)
            is_optional = not least
        else:
            # Last first, so that each optional turn holds the later ones.
            turns = [True] * ((node.most or 0) - node.least) + [False] * least
            if not turns:
                return _Piece()
            is_optional, *copies = turns
        rest = _either(rest, _Piece()) if is_optional else rest
        for is_optional in copies:
            rest = self._joined(self._piece(node.body, loops), rest)
            rest = _either(rest, _Piece()) if is_optional else rest
        return rest

    def _link(self, earlier: _Piece, later: _Piece) -> None:
        for state in earlier.last:
            self.next[state].update(later.first_anywhere)

    def _joined(self, a: _Piece, b: _Piece) -> _Piece:
        self._link(a, b)
        return _Piece(
            a.last | b.last if b.may_be_empty else b.last,
            a.may_be_empty and b.may_be_empty,
            a.first_anywhere | b.first_anywhere if a.may_be_empty_anywhere else a.first_anywhere,
            a.may_be_empty_anywhere and b.may_be_empty_anywhere,
            a.last_unchecked | b.last_unchecked if b.may_be_empty_unchecked else b.last_unchecked,
            a.may_be_empty_unchecked and b.may_be_empty_unchecked,
        )


def _either(a: _Piece, b: _Piece) -> _Piece:
    return _Piece._make(x | y for x, y in zip(a, b, strict=True))  # type: ignore[operator]
