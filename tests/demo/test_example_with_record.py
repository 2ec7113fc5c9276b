import itertools
import json
import sys

import pytest

from tests.support.command import truestack
from truestack.demo.language import example

SOURCE = example().text.splitlines()
CALLERS = {
    "scramble": {"bucket"},
    "bucket": {"total"},
    "total": {"total", "workload"},
    "fib": {"fib", "workload"},
}


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    demo = (sys.executable, "-m", "truestack.demo", "--seconds", "1")
    truestack("record", "-o", "demo.truestack", "--", *demo, cwd=folder)
    assert [path.name for path in folder.iterdir()] == ["demo.truestack"]
    return folder / "demo.truestack"


@pytest.fixture(scope="module")
def stacks(profile):
    """Each stack that passes through compiled code, with its compiled frames alone."""
    truestack("export", profile, "-f", "jsonl", "-o", profile.with_suffix(".jsonl"))
    rows = map(json.loads, profile.with_suffix(".jsonl").read_text().splitlines())
    found = [(row, [frame for frame in row["frames"] if frame["kind"] == "jit"]) for row in rows]
    return [(row, frames) for row, frames in found if frames]


def text_at(frame):
    return SOURCE[frame["line"] - 1][frame["column"] - 1 :]


def test_stacks_are_whole(stacks):
    total = sum(row["count"] for row, _ in stacks)
    assert total > 20
    assert sum(row["count"] for row, _ in stacks if row["end"] == "root") >= 0.99 * total


def test_each_caller_is_at_the_line_and_column_of_its_call(stacks):
    for row, frames in stacks:
        assert row["end"] != "root" or frames[0]["name"] == "workload"
        for caller, callee in itertools.pairwise(frames):
            assert caller["name"] in CALLERS[callee["name"]]
            assert text_at(caller).startswith(f"{callee['name']}(")


def test_inlined_frames_and_both_tiers_are_shown(stacks):
    seen = {(f["name"], f["tier"], f["inlined"]) for _, frames in stacks for f in frames}
    assert seen >= {
        ("total", "optimized", False),
        ("bucket", "optimized", True),
        ("total", "baseline", False),
        ("bucket", "baseline", False),
    }
    assert not any(inlined for name, _, inlined in seen if name in ("total", "fib", "workload"))


def test_deopts_name_the_check_that_failed(profile):
    report = json.loads(truestack("deopts", profile, "--json").stdout)
    assert report["events"] == 2
    assert {site["reason"] for site in report["deopts"]} == {"divisor is not a power of two"}
    assert {
        site["function"]: [(frame["name"], text_at(frame)[:13]) for frame in site["stack"]]
        for site in report["deopts"]
    } == {
        "total": [("bucket", "scramble(key)"), ("total", "bucket(first,")],
        "bucket": [("bucket", "scramble(key)")],
    }
