"""Puts data, script and styles into one page that loads nothing else."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from string import Template
from typing import Any

from truestack import __version__
from truestack.analysis.diff import Difference
from truestack.model.profile import Profile
from truestack.views.html import comparison, recording
from truestack.views.html.numbering import Tables
from truestack.views.html.payload import Payload
from truestack.views.html.windows import Opened, Windows, describe_windows


def render(profile: Profile, *, whole: Profile | None = None, include_source: bool = True) -> str:
    """Takes the profile unfolded, as the page has its own switches. `whole` is before filters."""
    return _page(_recording(profile, whole or profile, None, include_source))


def render_place(read: Opened, *, include_source: bool = True) -> str:
    return _page(_recording(*read, include_source))


def render_diff(
    before: Profile,
    after: Profile,
    difference: Difference,
    *,
    names: tuple[str, str] = ("before", "after"),
) -> str:
    """Takes the profiles from which `analysis.diff.compare` made `difference`."""
    tables = Tables(Payload(), after.traits)
    return _page(_payload(comparison.describe(before, after, difference, names, tables), tables))


def _recording(
    profile: Profile, whole: Profile, windows: Windows | None, include_source: bool
) -> str:
    tables = Tables(Payload(), profile.traits)
    shown = profile if include_source else replace(profile, sources={})
    document = recording.describe(shown, whole, tables)
    if windows:
        document["windows"] = describe_windows(
            windows, profile, lambda one: _recording(*one, include_source)
        )
    return _payload(document, tables)


def _payload(document: dict[str, Any], tables: Tables) -> str:
    return tables.payload.encode({**document, **tables.document()})


def _page(payload: str) -> str:
    script, style = _asset("bundle.js"), _asset("bundle.css")
    return Template(_asset("page.html")).substitute(
        version=__version__,
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
        payload=payload,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
