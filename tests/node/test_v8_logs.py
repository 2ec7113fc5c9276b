"""V8's own logs, as users bring them: from a newer V8, cut short, huge, or without deopts."""

import json
import re

import pytest

from benchmarks.process import measure
from tests.support import machine
from tests.support.command import TRUESTACK
from tests.support.recording import (
    NODE_PROGRAMS,
    UNRESOLVED,
    Recording,
    assert_share,
    run_plainly,
    total,
)

RECORDS = False


def make_log(folder, *flags):
    scripts = [NODE_PROGRAMS / "tour" / name for name in ("inlining.js", "hoisted.js")]
    logging = ["--prof", "--log-code", "--no-logfile-per-isolate", "--logfile=v8.log", *flags]
    command = [machine.node_preferring(22), "--allow-natives-syntax", *logging, "-r", *scripts]
    assert run_plainly(*command, cwd=folder).returncode == 0
    return (folder / "v8.log").read_bytes()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return make_log(tmp_path_factory.mktemp("log"), "--log-deopt")


def opened(folder, data):
    (folder / "edited.log").write_bytes(data)
    return Recording(folder / "edited.log")


def optimized(recording):
    return [stack for stack in recording.through("top") if stack.frame("top")["tier"] == "turbofan"]


def hoisted(deopts):
    (site,) = [site for site in deopts["deopts"] if site["function"] == "sumInLoop"]
    return [frame["name"] for frame in site["stack"]]


def test_ticks_and_deopts_have_their_inlined_frames(log, tmp_path):
    recording = opened(tmp_path, log)
    assert total(recording.stacks) == log.count(b"\ntick,")
    assert recording.deopts["events"] == log.count(b"\ncode-deopt,")
    assert hoisted(recording.deopts) == ["readX", "twiceX", "sumInLoop"]
    assert_share(
        optimized(recording), lambda s: s.script_names[-3:] == ["top", "mid", "leaf"], 0.85
    )


def test_unknown_tier_marks_lines_and_columns_give_one_warning(log, tmp_path):
    known = len(opened(tmp_path, log).report["warnings"])
    newer, marks = re.subn(rb"(?m)^(code-creation,JS,.*,top .*),\*$", rb"\1,%", log)
    assert marks
    newer = re.sub(rb"(?m)^(code-deopt,.*)$", rb"\1,extra\nhologram,1,2,3", newer)
    recording = opened(tmp_path, newer)
    assert total(recording.stacks) == log.count(b"\ntick,")
    assert recording.through("top")
    assert hoisted(recording.deopts) == ["readX", "twiceX", "sumInLoop"]
    assert len(recording.report["warnings"]) == known + 1


def test_a_log_without_deopt_logging_says_so(tmp_path):
    recording = opened(tmp_path, make_log(tmp_path))
    assert recording.deopts["events"] == 0
    assert any("--log-deopt" in warning for warning in recording.deopts["warnings"])
    assert "no deopts" not in recording.output("deopts").lower()


def test_a_log_cut_in_a_line_with_a_move_of_unknown_code(log, tmp_path):
    known = len(opened(tmp_path, log).report["warnings"])
    whole = log[: log.rindex(b"\ntick,")]
    moved = whole.replace(b"\ntick,", b"\ncode-move,0x1230,0x4560\ntick,", 5)
    recording = opened(tmp_path, moved + b"\ntick,0x7f")
    assert total(recording.stacks) == whole.count(b"\ntick,")
    assert len(recording.report["warnings"]) == known + 2


def test_an_inlining_index_that_points_nowhere_is_not_followed(log, tmp_path):
    broken, tables = re.subn(rb"(?m)^(code-source-info,.*,)F\d+O", rb"\1F99O", log)
    assert tables
    recording = opened(tmp_path, broken)
    assert_share(optimized(recording), lambda stack: UNRESOLVED in stack.names, 0.85)
    assert recording.warnings("inlin")


def test_a_huge_log_of_inline_cache_lines_is_read_in_bounded_memory(log, tmp_path):
    noise = b"LoadIC,0x7f0c98009340,388072,2,29,0,1,0x17edd29f5d78,x,,\n" * 20_000
    head, tail = log.split(b"\ncode-deopt,", 1)
    with (tmp_path / "huge.log").open("wb") as file:
        file.writelines([head, b"\n", *[noise] * 220, b"code-deopt,", tail])
    usage = measure([*TRUESTACK, "deopts", "huge.log", "--json"], tmp_path)
    (tmp_path / "huge.log").unlink()
    assert hoisted(json.loads(usage.stdout)) == ["readX", "twiceX", "sumInLoop"]
    assert usage.peak_mb < 200
