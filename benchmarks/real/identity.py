"""When a profiler's frame is the function that V8's CallSite names: same file, start and name."""

import re

from benchmarks.real.stops import Site
from benchmarks.samples import Frame

_EVALUATED = re.compile(r"<eval \w+>")
_LAST_WORD = re.compile(r"[\w$#]*$")


def same_function(frame: Frame, site: Site) -> bool:
    return (
        frame.start_line == site.start_line
        and _file(frame.file) == _file(site.file)
        and _starts_alike(frame, site)
        and _is_named_alike(frame, site)
    )


def _file(file: str) -> str:
    return "" if _EVALUATED.fullmatch(file) else file.removeprefix("file://")


def _starts_alike(frame: Frame, site: Site) -> bool:
    """A CallSite's function starts at its first word, and a profiler's at its parameters."""
    if frame.start_column is None:
        return False
    ahead = frame.start_column - site.start_column
    return ahead >= 0 if site.header is None else ahead in (0, len(site.header))


def _is_named_alike(frame: Frame, site: Site) -> bool:
    """A CallSite has the `name` property, which a program can change. The source's will do too."""
    name = "" if frame.name == "(anonymous)" else frame.name
    if name == site.name:
        return True
    if not site.file:
        return (name, site.name) == ("", "eval")
    if site.header is None:
        return False
    if site.header.endswith("]"):  # a computed key, which only the running program knows
        return name in ("", site.header)
    return bool(name) and name == _LAST_WORD.search(site.header.rstrip())[0]
