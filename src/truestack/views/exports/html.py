"""The HTML report."""

from typing import BinaryIO

from truestack.model.profile import Profile
from truestack.views.html.report import render


def write(profile: Profile, out: BinaryIO, whole: Profile) -> None:
    out.write(render(profile, whole=whole).encode())
