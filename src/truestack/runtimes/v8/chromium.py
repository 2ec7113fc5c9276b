"""Chromium and Electron, whose sandbox keeps V8 from writing any file, and stays as it is."""

import re

from truestack.formats.elf import ElfFile
from truestack.runtimes.runtime import exports

_NAMES = re.compile(r"/(?:chrom(?:e|ium)(?:-headless-shell)?|electron|libcef\.so)$")


def is_named_so(path: str) -> bool:
    return _NAMES.search(path) is not None


def is_chromium(path: str, elf: ElfFile | None, *, exports_v8: bool) -> bool:
    """An Electron application has a name of its own, but keeps Chromium's crash reporter."""
    if elf is None or elf.section(".note.crashpad.info") is None:
        return False
    return exports_v8 or is_named_so(path) or exports(elf, b"ChromeMain")
