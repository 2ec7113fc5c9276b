"""Lets analyses of one profile share their intermediate results."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from truestack.model.profile import Profile

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def per_profile(
    compute: Callable[Concatenate[Profile, _Arguments], _Result],
) -> Callable[Concatenate[Profile, _Arguments], _Result]:
    """Keeps each result for as long as its profile lives. Callers must not change it."""
    results: WeakKeyDictionary[Profile, dict[object, _Result]] = WeakKeyDictionary()

    @functools.wraps(compute)
    def cached(profile: Profile, /, *args: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        known, key = results.setdefault(profile, {}), (args, *named.items())
        if key not in known:
            known[key] = compute(profile, *args, **named)
        return known[key]

    return cached


def with_same_frames(profile: Profile, **changes: Any) -> Profile:
    """As `dataclasses.replace`, but it keeps the tables of functions that were derived already."""
    changed = replace(profile, **changes)
    for table in ("function_ids", "functions", "frame_function"):
        vars(changed)[table] = getattr(profile, table)
    return changed
