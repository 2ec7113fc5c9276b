"""The rules that runtimes share for telling whose code a function is."""

import re

from truestack.model.frames import Owner

_INSTALLED = ("/site-packages/", "/dist-packages/", "/node_modules/")


def owner_of(file: str | None) -> Owner:
    return Owner.DEPENDENCY if file and any(part in file for part in _INSTALLED) else Owner.OWN


def part_of_runtime(name: str, collector: re.Pattern[str], compiler: re.Pattern[str]) -> Owner:
    """For one of a runtime's own native functions, by how its name starts."""
    if collector.match(name):
        return Owner.GC
    return Owner.COMPILER if compiler.match(name) else Owner.RUNTIME
