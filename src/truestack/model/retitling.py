"""Puts titles on functions wherever a profile holds them, so that equal ones stay equal."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from truestack.model.frames import Frame, Function
from truestack.model.profile import Profile
from truestack.model.source_versions import unversioned

_COMMON_NAMES = ("index", "cli", "__main__")
_BUILD_FOLDERS = re.compile(r"(?:/(?:lib|dist|src|build|bin|cjs|esm))+\Z")


def top_level_title(file: str) -> str:
    """Of the function that is a whole script."""
    return f"top level of {script_name(file)}"


def script_name(file: str) -> str:
    """A file's name, after its folder's or its package's where many have that name."""
    path = unversioned(file).partition("?")[0]
    folder, name = posixpath.split(path)
    if path.startswith("<") or not name:
        return path
    if name.partition(".")[0] not in _COMMON_NAMES:
        return name
    package = _BUILD_FOLDERS.sub("", folder)
    return path[package.rfind("/") + 1 :].removeprefix("/")


def named_functions(profile: Profile) -> list[Function]:
    """Those of its frames and its deopts, each once."""
    checks = (frame.function for deopt in profile.deopts for frame in deopt.stack)
    return list(dict.fromkeys([*profile.functions, *(x.function for x in profile.deopts), *checks]))


def retitled(profile: Profile, titles: Mapping[Function, str]) -> Profile:
    """Frames and stacks keep their indexes."""
    held = named_functions(profile)
    if not (new := {each: each._replace(title=titles[each]) for each in held if each in titles}):
        return profile

    def frame(old: Frame) -> Frame:
        return old._replace(function=new[old.function]) if old.function in new else old

    return replace(
        profile,
        frames=list(map(frame, profile.frames)),
        deopts=[
            each._replace(
                function=new.get(each.function, each.function), stack=tuple(map(frame, each.stack))
            )
            for each in profile.deopts
        ],
        compilations=[
            each._replace(function=new[each.function]) if each.function in new else each
            for each in profile.compilations
        ],
    )
