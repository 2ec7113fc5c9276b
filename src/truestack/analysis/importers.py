"""Finds who imported an ES module, which runs with no importer on its stack, from source text."""

import os
import re
from collections.abc import Iterator

from truestack.analysis.source import Sources
from truestack.model.frames import INTERPRETER, Function
from truestack.model.packages import package_in_path, package_of
from truestack.model.profile import Profile
from truestack.model.traits import Role

# A package, or else a file of the program's own.
Unit = tuple[str | None, str | None]

_SPECIFIER = re.compile(r"""\b(?:from|import)\s*\(?\s*["']([^"'\s]+)["']""")


def unit_of(function: Function) -> Unit:
    package = package_of(function)
    return package, None if package else function.file


class Importers:
    """Of the modules that were compiled before a unit, the first that names it is its importer.

    Text is read only as far as the questions need.
    """

    def __init__(self, profile: Profile) -> None:
        compiled = (each.function for each in profile.compilations if each.tier == INTERPRETER)
        self._modules = [
            each for each in dict.fromkeys(compiled) if profile.traits.role(each) is Role.TOP_LEVEL
        ]
        self._profile, self._read = profile, 0
        self._first: dict[Unit, int] = {}
        for index, module in enumerate(self._modules):
            self._first.setdefault(unit_of(module), index)
        self._importers: dict[Unit, Unit] = {}

    def chain(self, unit: Unit) -> list[Unit]:
        """Its importers, outermost first, and then itself."""
        while self._read < self._first.get(unit, 0) and unit not in self._importers:
            module = self._modules[self._read]
            for named in self._named_by(module):
                if self._first.get(named, 0) > self._read:
                    self._importers.setdefault(named, unit_of(module))
            self._read += 1
        units = [unit]
        while units[-1] in self._importers:
            units.append(self._importers[units[-1]])
        return units[::-1]

    def _named_by(self, module: Function) -> Iterator[Unit]:
        source = Sources(self._profile).of(module)
        for specifier in _SPECIFIER.findall("\n".join(source.lines) if source else ""):
            if specifier.startswith("."):
                folder = os.path.dirname(module.file or "")
                yield None, os.path.normpath(os.path.join(folder, specifier))
            else:
                yield package_in_path(f"node_modules/{specifier}/"), None
