"""Whatever was read without complaint must also be fit to save, show and export."""

import io
import zlib
from pathlib import Path

from truestack import store
from truestack.analysis.deopts import deopt_sites
from truestack.errors import FormatError
from truestack.model.profile import Profile
from truestack.views.exports.catalog import FORMATS, writer
from truestack.views.exports.preparation import prepare
from truestack.views.terminal.summary import print_summary

# A .cpuprofile lists each sample, so a short input can rightly make a long one.
_MOST_LISTED_SAMPLES = 100_000


def use(profile: Profile, data: bytes) -> None:
    """Takes one view, chosen by the input, since all of them would be slow."""
    views = ["save", "summary", *FORMATS]
    view = views[zlib.crc32(data) % len(views)]
    if view == "save":
        store.save(profile, Path("saved.truestack"))
        try:
            store.load(Path("saved.truestack"))
        except FormatError as error:
            raise AssertionError("a profile was saved that does not open") from error
    elif view == "summary":
        print_summary(profile, io.StringIO())
        deopt_sites(profile)
    elif view != "cpuprofile" or profile.samples["count"].sum() < _MOST_LISTED_SAMPLES:
        writer(view, profile)(prepare(profile, view, internals=False, source=True), io.BytesIO())
