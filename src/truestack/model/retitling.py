"""Puts titles on functions wherever a profile holds them, so that equal ones stay equal."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from truestack.model.frames import Frame, Function
from truestack.model.profile import Profile
from truestack.model.source_versions import unversioned


def top_level_title(file: str) -> str:
    """Of the function that is a whole script. Many are index.js, so those get their folder."""
    path = unversioned(file).partition("?")[0]
    folder, name = posixpath.split(path)
    if path.startswith("node:"):
        name = path
    elif name.startswith("index.") and folder.strip("/"):
        package = folder.removesuffix("/lib").removesuffix("/dist").removesuffix("/src")
        name = path[package.rfind("/") + 1 :]
    return f"top level of {name or path}"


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
