"""`record --passive` starts a program as if truestack were not there."""

import json
import os
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import truestack as api
from tests.support import machine
from tests.support.capturing import share_with
from tests.support.command import truestack
from truestack.capture.pace import BATCH_SECONDS, Pace
from truestack.model.events import END_OF_TIME, RAW_SAMPLE, Batch, Samples

DESCRIBE = """
const fs = require('fs'), own = (name) => fs.readFileSync(`/proc/self/${name}`, 'latin1');
console.log(JSON.stringify({
  environ: own('environ'),
  cmdline: own('cmdline'),
  files: [...new Set(own('maps').match(/ \\/.*/g))].sort(),
  flags: [process.execArgv, require('v8').cachedDataVersionTag()],
  descriptors: fs.readdirSync('/proc/self/fd'),
  temporary: fs.readdirSync(process.env.TMPDIR),
}));
"""


def test_nothing_about_the_program_differs(sampler, tmp_path):
    (tmp_path / "tmp").mkdir()
    command = [machine.node(), "-e", DESCRIBE]
    options = {"env": os.environ | {"TMPDIR": str(tmp_path / "tmp")}, "cwd": tmp_path}
    alone = json.loads(subprocess.check_output(command, **options))

    def recorded(*flags):
        shown = truestack("record", "--sampler", sampler, *flags, "--", *command, **options)
        return json.loads(shown.stdout)

    assert recorded("--passive") == alone
    assert recorded()["files"] != alone["files"]


def test_javascript_is_named_from_memory(sampler, tmp_path):
    # It outlasts the recording, so that no name is lost to its exit.
    program = """
        function inner() { for (const end = Date.now() + 20; Date.now() < end; ); }
        function outer() { while (!require('fs').existsSync('profile.truestack')) inner(); }
        outer();
    """
    words = ["--passive", "--sampler", sampler, "-d", 2, "--", machine.node(), "-e", program]
    truestack("record", *words, cwd=tmp_path)
    assert share_with(tmp_path / "profile.truestack", "outer", "inner") > 0.5


def test_it_says_that_deopts_need_the_log(tmp_path):
    said = truestack("record", "--passive", "--", machine.node(), "-e", "0", cwd=tmp_path).stderr
    assert "--passive records no deopts" in said
    assert "start it with" not in said
    assert "record without --passive" in truestack("deopts", cwd=tmp_path).stdout
    document = json.loads(truestack("deopts", "--json", cwd=tmp_path).stdout)
    assert document["warning_codes"][0] == "deopts-passive"


@pytest.mark.parametrize(
    ("words", "options", "cause"),
    [
        (["--precise", "--", "true"], {"command": ["true"], "precise": True}, "runtime's flags"),
        (["-p", 2**22 + 1], {"pid": 2**22 + 1}, "is for a command"),
    ],
)
def test_what_it_cannot_be_combined_with(words, options, cause, tmp_path):
    assert cause in truestack("record", "--passive", *words, status=125, cwd=tmp_path).stderr
    with pytest.raises(ValueError, match=cause):
        api.record(passive=True, **options)


def test_the_api_passes_the_status_on():
    command = ["sh", "-c", 'test -z "$TRUESTACK_FOLDER" && exit 7']
    assert api.record(command, passive=True).exit_status == 7


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr(
        "truestack.capture.pace.time", SimpleNamespace(monotonic=lambda: now.seconds)
    )
    return now


def test_batches_are_short_only_at_the_start_and_while_much_code_is_new(clock):
    pace = Pace()
    pace.is_prompt = True
    lengths = []
    for clock.seconds, discovered in ((1, 0), (5, 0), (6, 3), (8, 30), (8.5, 0), (10, 3)):
        pace.discovered(discovered)
        lengths.append("long" if pace.seconds == BATCH_SECONDS else "short")
    assert lengths == ["short", "long", "long", "short", "short", "long"]


def test_batches_are_short_unless_every_one_is_dear(clock):
    pace = Pace()
    assert pace.seconds == BATCH_SECONDS
    pace.is_prompt = True
    for cost in [0.5, 0.0005] * 10:
        pace.took(cost)
        assert pace.seconds <= 0.02
    for _ in range(10):
        pace.took(0.5)
    assert pace.seconds == BATCH_SECONDS


def test_of_short_empty_batches_only_the_needed_are_yielded():
    pace = Pace()
    pace.is_prompt = True

    def is_yielded(samples, until):
        return pace.is_worth_yielding(Batch([], Samples(np.zeros(samples, RAW_SAMPLE), b""), until))

    batches = [(1, 0), (0, 15), (0, 30), (0, 120), (1, 135), (0, 150), (0, 165)]
    yielded = [ms for samples, ms in batches if is_yielded(samples, ms * 10**6)]
    assert yielded == [0, 15, 120, 135, 150]
    assert is_yielded(0, END_OF_TIME)
