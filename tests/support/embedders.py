"""Programs other than Node that embed V8."""

import os
import platform

import pytest

from tests.support import machine
from tests.support.pages import QUIET
from tests.support.runtimes import PROGRAMS

PAGE = PROGRAMS / "page"


def chromium_command(data_folder, url, *options):
    """It prints the page once that has loaded, and ends."""
    data = f"--user-data-dir={data_folder}"
    return [machine.program("chromium"), "--headless", *QUIET, data, *options, "--dump-dom", url]


def official_deno():
    """Unlike packagers' builds, it has neither symbols nor CFI."""
    if platform.machine() != "x86_64":
        pytest.skip("Deno's own build is tested on x86-64")
    return machine.npm_package("@deno/linux-x64-glibc") / "deno"


def deno_environment(folder):
    return {**os.environ, "DENO_DIR": str(folder / "cache"), "DENO_NO_UPDATE_CHECK": "1"}
