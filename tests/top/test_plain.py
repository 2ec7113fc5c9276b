"""`top` without a terminal."""

import subprocess
from pathlib import Path

from tests.support import machine
from tests.support.command import TRUESTACK, truestack

SPIN = Path(__file__).with_name("spin.js")


def test_tables_follow_one_another_and_the_program_keeps_its_streams(tmp_path):
    command = [*TRUESTACK, "top", "--interval", "0.2", "-o", "out", "--", machine.node(), SPIN]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as top:
        rows = (line for line in top.stderr if " burn " in line)
        assert "\x1b" not in next(rows) + next(rows)
        output, _ = top.communicate("exit 7\n")
    assert output.endswith("on a terminal: false\nlast words\n")
    assert top.returncode == 7
    assert "(exit status 7)" in truestack("report", tmp_path / "out").stdout


def test_a_bad_pid_and_wrong_usage():
    assert "no running process with the id" in truestack("top", "-p", 1 << 23, status=125).stderr
    assert "top --help" in truestack("top", status=125).stderr
