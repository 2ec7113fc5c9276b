"""truestack demo, which is also the worked example of docs/node.md."""

import os

from tests.support import machine
from tests.support.command import truestack
from tests.support.recording import Recording, environment


def test_the_demo_shows_each_kind_of_work(tmp_path):
    result = truestack("demo", cwd=tmp_path, env=environment(machine.node_preferring(26)))
    assert "parseRow" in result.stdout
    (profile,) = tmp_path.iterdir()
    recording = Recording(profile)
    frames = [frame for stack in recording.stacks for frame in stack.frames]
    assert {"js", "builtin", "regexp", "native"} <= {frame["kind"] for frame in frames}
    assert any(frame["inlined"] and frame["kind"] == "js" for frame in frames)
    assert recording.through("(garbage collector)")
    costliest = recording.deopts["deopts"][0]
    assert costliest["function"] in {"Row", "parseRow", "add", "addAll"}
    # The program redefines its columns once for each of 720 logs.
    assert 50 < costliest["count"] <= 720
    assert recording.report["sure"] >= 0.95
    assert [text for text in recording.report["warnings"] if "lost" not in text] == []


def test_without_node_the_demo_says_how_to_get_it_and_profiles_the_example_jit(tmp_path):
    path = tmp_path / "chosen.truestack"
    result = truestack("demo", "-o", path, cwd=tmp_path, env={**os.environ, "PATH": str(tmp_path)})
    assert "nodejs.org" in result.stderr
    assert any(frame["kind"] == "jit" for stack in Recording(path).stacks for frame in stack.frames)
