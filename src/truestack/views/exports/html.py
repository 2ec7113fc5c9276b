"""The HTML report."""

from typing import BinaryIO

from truestack.model.profile import Profile
from truestack.views.html.report import render


def write(profile: Profile, out: BinaryIO) -> None:
    out.write(render(profile).encode())
