"""A reason must be true of the profile at hand, and advice must not be what was just done."""

import pytest
from click.testing import CliRunner

from tests.support.command import truestack
from tests.support.profiles import MS, Sketch, internal, native
from truestack.cli.main import truestack as commands


@pytest.fixture
def said(tmp_path):
    def said(made, command, *options):
        result = CliRunner().invoke(commands, [command, str(made.save(tmp_path / "p")), *options])
        return result.output + str(result.exception or "")

    return said


@pytest.mark.parametrize(
    ("sampler", "frame", "reason"),
    [
        ("perf", native("main"), "only V8 logs them"),
        ("ptrace", "main", "no log of V8's was read"),
        ("v8-log", "main", "--log-deopt"),
        ("cpuprofile", "main", "`truestack record`"),
    ],
)
def test_why_there_are_no_deopts(said, sampler, frame, reason):
    text = said(Sketch(sampler=sampler, deopts_logged=False).run_for(1, frame), "deopts")
    assert reason in text
    assert ("truestack record" in text) == (sampler == "cpuprofile")


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ({"cpu_ns": MS}, "too short, or only waited"),
        ({"cpu_ns": 900 * MS}, "although the program used 900 ms"),
        ({"cpu_ns": 900 * MS, "lost": 900}, "were lost"),
        ({"sampler": "v8-log"}, "the file holds none"),
    ],
)
def test_why_there_are_no_samples(said, run, reason):
    assert reason in said(Sketch(**run), "report")
    assert reason in said(Sketch(**run), "report", "--top-down")


def test_lost_samples_are_not_taken_for_waiting(said):
    assert "waited" in said(Sketch(wall_ns=1000 * MS).run_for(100, "main"), "report")
    assert "waited" not in said(Sketch(wall_ns=1000 * MS, lost=800).run_for(100, "main"), "report")


def test_a_function_that_is_hidden_is_not_called_unsampled(said):
    made = Sketch().run_for(1, "main", internal("LoadIC")).run_for(1, "other")
    assert "--internals shows it" in said(made, "report", "--lines", "LoadIC")
    assert "change the filters" in said(made, "report", "--lines", "other", "--focus", "main")
    assert "no function that matches" in said(made, "report", "--lines", "absent")


def test_no_next_step_reads_a_profile_that_was_not_kept():
    spin = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"
    summary = truestack("record", "-o", "/dev/null", "sh", "-c", spin).stderr
    assert "Split" in summary
    assert "truestack view" not in summary
