"""What either protocol says of a window: a pprof message for each metric."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from truestack.fleet.destination import Window
from truestack.fleet.push.push_reasons import NOT_PUSHED
from truestack.fleet.push.secrets import Secrets
from truestack.model.profile import Profile
from truestack.views.exports.catalog import Format
from truestack.views.exports.pprof import message_of
from truestack.views.exports.preparation import prepare_for, without_unused

# A receiver's flame graph shows names and nothing else, so a doubt has to be a frame.
_FORM = Format("for a receiver", bare_frames=True)


def fit_to_send(window: Window, secrets: Secrets) -> Window:
    """Without credentials, and with a warning if windows before it never arrived."""
    profile = secrets.removed_from(window.profile)
    if window.dropped:
        warnings = [*profile.run.warnings, NOT_PUSHED(count=window.dropped)]
        profile = replace(profile, run=replace(profile.run, warnings=warnings))
    return replace(window, profile=profile)


def messages(profile: Profile) -> Iterator[Any]:
    for metric in profile.metrics:
        shown = profile.showing(metric)
        if len(shown.samples):
            # Folding takes time for each frame, and most frames are another metric's.
            alone = without_unused(replace(shown, other_samples=shown.other_samples[:0]))
            yield message_of(prepare_for(alone, _FORM, internals=False, source=False))


def valid_text(text: str) -> str:
    """A name from the system may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
