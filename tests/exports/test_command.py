import gzip
import json
import os
import pty
import subprocess

import pytest

from tests.exports import cases
from tests.support.command import TRUESTACK, truestack
from truestack import store


@pytest.fixture
def saved(tmp_path):
    store.save(cases.varied(), tmp_path / "a.truestack")
    return tmp_path / "a.truestack"


def test_text_goes_to_standard_output_or_to_a_file(saved, tmp_path):
    printed = truestack("export", saved, "-f", "folded")
    assert "main;mid;leaf 45\n" in printed.stdout
    assert printed.stderr == ""
    assert truestack("export", saved, "-f", "folded", "-o", tmp_path / "out").stdout == ""
    assert (tmp_path / "out").read_text() == printed.stdout


def test_a_binary_format_goes_to_a_pipe_but_not_to_a_terminal(saved):
    command = [*TRUESTACK, "export", saved, "-f", "pprof"]
    assert b"sys_write" in gzip.decompress(subprocess.check_output(command))
    controller, terminal = pty.openpty()
    refused = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
    os.close(controller)
    os.close(terminal)
    assert refused.returncode == 2
    assert "pprof is binary" in refused.stderr


def test_a_reader_that_leaves_early_causes_no_complaint(tmp_path):
    store.save(cases.deep(), tmp_path / "deep")
    command = [*TRUESTACK, "export", tmp_path / "deep", "-f", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(7) == b'{"pid":'
        process.stdout.close()
        assert process.stderr.read() == b""


def test_what_a_filter_drops_is_not_in_the_file(saved):
    document = json.loads(
        truestack("export", saved, "-f", "speedscope", "--thread", "worker").stdout
    )
    names = {frame["name"] for frame in document["shared"]["frames"]}
    assert names & cases.EXPECTED[cases.varied].keys() == {"walk"}


def test_no_source_leaves_the_text_out(saved):
    assert "secret" in truestack("export", saved, "-f", "firefox").stdout
    assert "secret" not in truestack("export", saved, "-f", "firefox", "--no-source").stdout


def test_a_format_for_one_event_says_which_it_holds(tmp_path):
    store.save(cases.two_events(), tmp_path / "two")
    first = truestack("export", tmp_path / "two", "-f", "folded")
    assert first.stdout == "main;compute 9\n"
    assert "--event chooses among 'page-faults'" in first.stderr
    second = truestack("export", tmp_path / "two", "-f", "folded", "--event", "page-faults")
    assert (second.stdout, second.stderr) == ("main;touch 4\n", "")


def test_failures_name_their_cause_and_lose_nothing(saved, tmp_path):
    whole = saved.read_bytes()
    for source, output, cause in [
        (saved, saved, "it is the profile being read"),
        (saved, tmp_path / "missing/out", "No such file"),
        (saved, "/dev/full", "No space left"),
        (tmp_path / "absent", saved, "absent"),
    ]:
        assert cause in truestack("export", source, "-f", "jsonl", "-o", output, status=1).stderr
    assert saved.read_bytes() == whole
    assert list(tmp_path.iterdir()) == [saved]
    assert "'speedscope'" in truestack("export", saved, "-f", "svg", status=2).stderr


def test_what_could_not_be_read_is_said(tmp_path):
    (tmp_path / "stacks").write_text("a;b 3\na;c 4\nno count\n")
    done = truestack("export", tmp_path / "stacks", "-f", "folded")
    assert done.stdout == "a;b 3\na;c 4\n"
    assert "warning: Lines of" in done.stderr
