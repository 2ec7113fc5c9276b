"""Arguments and options that the commands which read a profile share."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from truestack.analysis.moments import Moment, parse_length, parse_moment
from truestack.analysis.selection import Selection, parse_label
from truestack.cli.paths import PATH
from truestack.model.metrics import METRICS

DEFAULT_PROFILE = Path("profile.truestack")

_Command = Callable[..., Any]


class Number(click.FloatRange):
    """click's range lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number", param, ctx)
        return number


def _time_range(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int | None, int | None]:
    if text is None:
        return None, None
    try:
        start, end = map(_nanoseconds, text.replace("..", "-").replace(":", "-").split("-"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is no range such as 1.5-4, 200ms-1s or 2-") from None
    if start is not None and end is not None and end <= start:
        raise click.BadParameter(f"{text!r} does not end after it starts")
    return start, end


def _nanoseconds(text: str) -> int | None:
    return parse_length(text) if text else None


def _or_default(ctx: click.Context, _: click.Parameter, files: Sequence[Path]) -> Sequence[Path]:
    if not files and not DEFAULT_PROFILE.exists():
        raise click.UsageError(f"name a profile: there is no {DEFAULT_PROFILE} here", ctx)
    return files or (DEFAULT_PROFILE,)


# Gives `files`: a profile, or a recording and its side files, for pipeline.importing.load.
files_argument = click.argument(
    "files",
    metavar="[FILE]...",
    nargs=-1,
    type=PATH,
    callback=_or_default,
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
markdown_option = click.option(
    "--markdown",
    is_flag=True,
    help="Print about 5 KB of Markdown: findings, callers and hot lines of source.",
)
internals_option = click.option(
    "--internals", is_flag=True, help="Show the runtime's internal frames, and how threads start."
)

_WINDOW_FILTERS = (
    click.option(
        "--since",
        type=parse_moment,
        metavar="WHEN",
        help="Only from then on: '10m ago', 14:30 or 2030-05-17T14:30. A bare 2h is that far into"
        " a profile, or that long ago in a place of windows.",
    ),
    click.option("--until", type=parse_moment, metavar="WHEN", help="Only before then."),
    click.option(
        "--label",
        type=parse_label,
        multiple=True,
        metavar="KEY=VALUE",
        help="Only samples with this label, such as route, or a window's host, service or version.",
    ),
)
_FILTERS = (
    click.option(
        "--metric",
        type=click.Choice(list(METRICS)),
        help="What to show.  [default: cpu, or the first that the profile has]",
    ),
    click.option(
        "--process", "--pid", multiple=True, metavar="PID|NAME", help="Only this process."
    ),
    click.option("--thread", "--tid", multiple=True, metavar="TID|NAME", help="Only this thread."),
    click.option(
        "--time",
        metavar="FROM-TO",
        callback=_time_range,
        help="Only these seconds: 1.5-4, 2- or -200ms.",
    ),
    *_WINDOW_FILTERS,
    click.option(
        "--request",
        type=click.IntRange(1, 2**32 - 1),
        multiple=True,
        metavar="ID",
        help="Only this request, of those that report --by route lists.",
    ),
    click.option(
        "--focus",
        multiple=True,
        metavar="FUNCTION",
        help="Only stacks through it: a name or title, FILE:LINE, FILE:NAME, a part of a name or"
        " path, or /PATTERN/.",
    ),
    click.option("--exclude", multiple=True, metavar="FUNCTION", help="The opposite of --focus."),
    click.option("--event", metavar="NAME", help="Which event, where several were sampled."),
)


def filter_options(command: _Command) -> _Command:
    """Adds the filters, and gives them to the command as one `selection`."""

    @functools.wraps(command)
    def with_selection(
        *,
        process: Sequence[str],
        thread: Sequence[str],
        time: tuple[int | None, int | None],
        focus: Sequence[str],
        exclude: Sequence[str],
        event: str | None,
        metric: str | None,
        label: Sequence[tuple[str, str]],
        request: Sequence[int],
        since: Moment | None,
        until: Moment | None,
        **others: Any,
    ) -> Any:
        selection = Selection(
            processes=process,
            threads=thread,
            start_ns=time[0],
            end_ns=time[1],
            focus=focus,
            exclude=exclude,
            event=event,
            metric=None if metric is None else METRICS[metric],
            labels=label,
            requests=request,
            since=since,
            until=until,
        )
        return command(selection=selection, **others)

    decorated: _Command = with_selection
    for option in reversed(_FILTERS):
        decorated = option(decorated)
    return decorated


def window_options(command: _Command) -> _Command:
    """As `filter_options`, with only the filters that choose among a place's windows."""

    @functools.wraps(command)
    def with_selection(
        *,
        label: Sequence[tuple[str, str]],
        since: Moment | None,
        until: Moment | None,
        **others: Any,
    ) -> Any:
        return command(selection=Selection(labels=label, since=since, until=until), **others)

    decorated: _Command = with_selection
    for option in reversed(_WINDOW_FILTERS):
        decorated = option(decorated)
    return decorated
