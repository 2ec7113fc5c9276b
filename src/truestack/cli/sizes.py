"""Numbers of bytes, as options take them."""

import re

import click

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", re.IGNORECASE)
_LARGEST = 1 << 60


def size(text: str) -> int:
    if (found := _SIZE.fullmatch(str(text))) is None:
        raise click.BadParameter(f"{text!r} is no size such as 500K, 64M or 1.5G")
    unit: int = 1024 ** ["", "k", "m", "g", "t"].index(found[2].lower())
    return min(int(float(found[1]) * unit), _LARGEST)
