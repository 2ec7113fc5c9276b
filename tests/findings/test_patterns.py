"""The verdict on a pattern, against the steps that a plain backtracking matcher takes."""

import re
from re import _parser as python_syntax

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truestack.analysis.patterns.ambiguity import Growth, ambiguity

# A pattern; a text as its start, a piece to repeat and its end; and the part to blame.
EXPONENTIAL = [
    (r"^(\w+\s?)*$", ("", "a", "!"), r"(\w+\s?)*"),
    (r"^id:(a|a)*$", ("id:", "a", "!"), "(a|a)*"),
    (r"(x+x+)+y", ("", "x", ""), "(x+x+)+"),
    (r"^(\d{1,3})+$", ("", "1", "!"), r"(\d{1,3})+"),
    (r"^(?:[a-f]|[d-z])+?;", ("", "e", ""), "(?:[a-f]|[d-z])+?"),
    (r"^(ab|a|b)*c", ("", "ab", ""), "(ab|a|b)*"),
    (r"^(?=(a+)+b)", ("", "a", ""), "(a+)+"),
]
POLYNOMIAL = [
    (r"\s+$", ("", " ", "x"), r"\s+"),
    (r"^\d*\d+x", ("", "1", ""), r"\d*"),
    (r"^[^@]+@[^@]+\.[^@]+$", ("a@", ".", "@"), "[^@]+"),
    (r"<b.*>", ("", "<b", ""), ".*"),
]
LINEAR = [
    (r"(a+)+", ("", "a", "!"), None),
    (r"^(a|ab)*c", ("", "ab", ""), None),
    (r"^(\d+\.)*\d+$", ("", "11.", "!"), None),
    (r"^[a-z]+@example\.com$", ("", "a", "!"), None),
    (r"(\d{1,3}\.){3}\d{1,3}", ("", "1", ""), None),
    (r"id\d+;", ("id", "1", ""), None),
    (r"^(\w+\s)*$", ("", "aa ", "!"), None),
]


def steps(pattern, text):
    """Of a search. Python parses the pattern, and matches each set of characters."""
    count = 0

    def match(items, at, then):
        nonlocal count
        count += 1
        if not items:
            return then(at)
        (kind, value), rest = items[0], items[1:]

        def go_on(position):
            return match(rest, position, then)

        def repeat(done, position):
            def again(later):
                return later > position and repeat(done + 1, later)

            least, most, body = value
            return (done < most and match(list(body), position, again)) or (
                done >= least and go_on(position)
            )

        match kind.name:
            case "SUBPATTERN":
                return match(list(value[3]), at, go_on)
            case "BRANCH":
                return any(match(list(option), at, go_on) for option in value[1])
            case "MAX_REPEAT" | "MIN_REPEAT":
                return repeat(0, at)
            case "ASSERT":
                return match(list(value[1]), at, lambda _: True) and go_on(at)
        alone = python_syntax.SubPattern(python_syntax.State(), [(kind, value)])
        found = re._compiler.compile(alone).match(text, at)
        return found is not None and go_on(found.end())

    # Python would merge alternatives, which V8 does not. A group in each keeps them apart.
    items = list(python_syntax.parse(re.sub(r"\|", "|()", pattern)))
    any(match(items, start, lambda _: True) for start in range(len(text) + 1))
    return count


@pytest.mark.parametrize(("pattern", "text", "part"), EXPONENTIAL + POLYNOMIAL + LINEAR)
def test_the_verdict_is_how_the_work_grows(pattern, text, part):
    start, piece, end = text
    short, middle, long = (steps(pattern, start + piece * times + end) for times in (4, 7, 10))
    ratio = (long - middle) / (middle - short)
    measured = Growth.EXPONENTIAL if ratio > 4 else Growth.POLYNOMIAL if ratio > 1.2 else None
    found = ambiguity(pattern)
    assert (found and found.growth, found and found.part) == (measured, part)


@pytest.mark.parametrize(
    "pattern",
    [r"^(?<word>\p{L}+ ?)+$", r"^([^]+)+\u{1F600}", r"^(?:\x41+|\u0041)+$", r"^([\w-.]+)*\b@"],
)
def test_syntax_that_is_javascripts_own(pattern):
    assert ambiguity(pattern).growth is Growth.EXPONENTIAL


@pytest.mark.parametrize(
    "pattern",
    ["(" * 5000, "(?:" * 40 + "){8}" * 40, "(" * 40 + "a" + "){8}" * 40, "a?" * 4000, "[a-", "a)"],
    ids=lambda pattern: pattern[:8],
)
def test_what_is_too_large_or_broken_is_not_blamed(pattern):
    assert ambiguity(pattern) is None


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"ab()[]|*+?^$.-\\{}0,", "(?:", "(?=", "{2,}", "{0}", "\U0001f600"]))
)
def test_any_text_gets_a_verdict(pieces):
    pattern = "".join(pieces)
    found = ambiguity(pattern)
    assert found is None or found.part in pattern
