"""A program must start as it would from a shell, or fail as it would there."""

import gc
import os
import subprocess
import sys

import pytest

from tests.support.capturing import capture_of, descendants
from truestack.capture import target
from truestack.errors import LaunchError


@pytest.mark.parametrize(
    ("content", "mode", "status", "cause"),
    [
        (b"#!/bin/sh\n", 0o644, 126, "not executable"),
        (b"#!/no/such/shell\n", 0o755, 127, "interpreter '/no/such/shell' is not found"),
        (b"#!/bin/sh\r\nexit\r\n", 0o755, 127, "carriage return"),
        (b"\x7fELF\0\0\0 for no machine", 0o755, 126, "exec format error"),
    ],
)
def test_a_file_that_cannot_run(sampler, tmp_path, content, mode, status, cause):
    program = tmp_path / "program"
    program.write_bytes(content)
    program.chmod(mode)
    gc.collect()  # or the files of earlier tests may close meanwhile
    before = os.listdir("/proc/self/fd"), descendants(os.getpid())
    with pytest.raises(LaunchError, match=cause) as failure:
        target.start([str(program)], os.environ, sampler=sampler)
    assert failure.value.exit_status == status
    assert (os.listdir("/proc/self/fd"), descendants(os.getpid())) == before


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        (["no-such-command"], 127, "command not found"),
        (["./no/such/file"], 127, "no such file"),
        ([""], 127, "command not found"),
        ([], 127, "no command"),
        (["/"], 126, "folder"),
    ],
)
def test_a_command_that_names_no_program(command, status, cause):
    with pytest.raises(LaunchError, match=cause) as failure:
        target.start(command, os.environ)
    assert failure.value.exit_status == status


def test_a_script_without_an_interpreter_line_goes_to_the_shell(sampler, tmp_path):
    script = tmp_path / "script"
    script.write_text('exit "$1"\n')
    script.chmod(0o755)
    assert capture_of(script, 9, sampler=sampler).status == 9


def test_the_search_uses_the_given_path_and_passes_over_what_cannot_run(sampler, tmp_path):
    for folder, mode in (("a", 0o644), ("b", 0o755)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool").write_text("#!/bin/sh\nexit 5\n")
        (tmp_path / folder / "tool").chmod(mode)
    with target.start(["tool"], {"PATH": f"{tmp_path}/a:{tmp_path}/b"}, sampler=sampler) as capture:
        assert capture.wait() == 5


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_original_environment_has_no_coerced_locale(locale):
    show = "from truestack.capture.launch import *; print(original_environment().get('LC_CTYPE'))"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG"))}
    shown = subprocess.check_output([sys.executable, "-c", show], env=environment | locale)
    assert shown.decode().strip() == str(locale.get("LC_CTYPE"))
