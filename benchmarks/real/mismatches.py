"""Prints V8's stack and the profiler's side by side, where they differ."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import PurePath

import click

from benchmarks.real.identity import same_function
from benchmarks.real.judge import Case, Score, Verdict
from benchmarks.real.stops import Site
from benchmarks.samples import Frame

_CONTEXT = 2
_MOST_ROWS = 8
_WIDTH = 64
_SIGNS = {Verdict.NO_LINE: "?", Verdict.WRONG_LINE: "~", Verdict.EXCUSED: "!", Verdict.WRONG: "!"}

# A sign for the kind of difference, then V8's frame and the profiler's.
_Row = tuple[str, Site | None, Frame | None]


def print_mismatches(result: Score, verdicts: Collection[Verdict], limit: int) -> None:
    """For each verdict, the commonest first differences, with one stop that has each."""
    for verdict in verdicts:
        groups: dict[_Row, list[tuple[str, list[_Row]]]] = defaultdict(list)
        cases = [case for case in result.cases if case.verdict is verdict]
        if verdict is Verdict.MISSED:
            if cases:
                names = " ".join(case.stop for case in cases[: 5 * limit])
                click.echo(f"\n{verdict}: {len(cases)}, first {names}")
            continue
        sign = _SIGNS[verdict]
        for case in cases:
            rows = list(_aligned(case))
            first = next((row for row in rows if row[0] == sign), rows[-1])
            groups[first].append((case.stop, rows))
        for group in sorted(groups.values(), key=len, reverse=True)[:limit]:
            stop, rows = group[0]
            click.echo(f"\n{verdict}: {len(group)} like {stop}")
            _print_rows(rows, sign)


def _aligned(case: Case) -> Iterator[_Row]:
    functions = list({site[:-1]: site for site in case.truth}.values())
    keys = [
        next((site[:-1] for site in functions if same_function(frame, site)), frame)
        for frame in case.shown
    ]
    matcher = SequenceMatcher(None, [site[:-1] for site in case.truth], keys, autojunk=False)
    for tag, start, end, shown_start, shown_end in matcher.get_opcodes():
        for site, frame in zip_longest(case.truth[start:end], case.shown[shown_start:shown_end]):
            if tag != "equal":
                yield "!", site, frame
            elif frame.line == site.line:
                yield " ", site, frame
            else:
                yield "?" if frame.line is None or frame.marked else "~", site, frame


def _print_rows(rows: Sequence[_Row], wanted: str) -> None:
    differing = [depth for depth, row in enumerate(rows) if row[0] == wanted][:_MOST_ROWS]
    near = {depth + step for depth in differing for step in range(-_CONTEXT, _CONTEXT + 1)}
    click.echo(f"  {'':>7} {'V8':<{_WIDTH}} profiler")
    for depth, (sign, site, frame) in enumerate(rows):
        if depth in near:
            ours = f"{_text(frame)}  {frame.detail}" if frame else ""
            click.echo(f"{sign} {f'{depth + 1}/{len(rows)}':>7} {_text(site):<{_WIDTH}} {ours}")


def _text(frame: Site | Frame | None) -> str:
    if frame is None:
        return ""
    start = f"@{frame.start_line}:{frame.start_column}" if frame.start_line else ""
    return f"{frame.name}{start} {PurePath(frame.file).name}:{frame.line or ''}"
