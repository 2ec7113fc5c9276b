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


def render(profile: Profile, *, whole: Profile | None = None, include_source: bool = True) -> str:
    """Takes the profile unfolded, as the page has its own switches. `whole` is before filters."""
    tables = Tables(Payload(), profile.traits)
    shown = profile if include_source else replace(profile, sources={})
    return _page(recording.describe(shown, whole or profile, tables), tables)


def render_diff(
    before: Profile,
    after: Profile,
    difference: Difference,
    *,
    names: tuple[str, str] = ("before", "after"),
) -> str:
    """Takes the profiles from which `analysis.diff.compare` made `difference`."""
    tables = Tables(Payload(), after.traits)
    return _page(comparison.describe(before, after, difference, names, tables), tables)


def _page(document: dict[str, Any], tables: Tables) -> str:
    script, style = _asset("bundle.js"), _asset("bundle.css")
    return Template(_asset("page.html")).substitute(
        version=__version__,
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
        payload=tables.payload.encode({**document, **tables.document()}),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
