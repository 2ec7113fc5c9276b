"""Chromium in its sandbox, and Deno's own build, behave under us as they do alone."""

import os

import pytest

from tests.support import machine
from tests.support.embedders import PAGE, chromium_command, deno_environment, official_deno
from tests.support.sandbox import NOBODY

pytestmark = pytest.mark.exhaustive

# Its messages have times and pids, and its folder differs from run to run.
_IN_A_NEW_HOME = 'cd "$(mktemp -d -p "$0")" && HOME=$PWD TMPDIR=$PWD exec "$@" 2>/dev/null'


def test_chromium_keeps_its_sandbox_and_the_warning_gives_the_switch(stage):
    # Chromium has no sandbox for root.
    nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    user = [] if os.geteuid() else nobody
    if not machine.succeeds(*user, "unshare", "--user", "true"):
        pytest.skip("an ordinary user can make no namespaces, which Chromium's sandbox needs")
    home, page = stage.folder / "home", stage.folder / "page"
    for folder in (home, page):
        folder.mkdir()
        folder.chmod(0o777)
    for file in PAGE.iterdir():
        (page / file.name).write_bytes(file.read_bytes())
    browser = chromium_command("data", f"{(page / 'index.html').as_uri()}#brief")
    command = [*user, "sh", "-c", _IN_A_NEW_HOME, home, *browser]
    stage.assert_unharmed(*command, says="<title>survived", ways=["ptrace", "perf"])
    assert "v8-chromium-without-names" in {each.code for each in stage.profile().run.warnings}


def test_denos_own_build(stage):
    script = "for (let i = 0; i < 1e5; i++) JSON.parse('[]'); console.log('survived', Deno.args)"
    stage.assert_unharmed(official_deno(), "eval", script, **deno_environment(stage.folder))
