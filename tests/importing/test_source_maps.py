"""Imported positions, against the sources that esbuild compiled and Node ran."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.importing.test_perf_data import record, script
from tests.support import machine
from tests.support.imports import frames, imported
from truestack import store
from truestack.pipeline.importing.load import load

SOURCE = """\
interface Unused {
  size: number;
}

function churn(rounds: number): number {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 3 + i) | 0;
  return sum;
}
class Holder {
  first = churn(1e7);
}
process.exitCode = new Holder().first * churn(3e7) * 0;
"""


def build(folder, *flags):
    (folder / "app.ts").write_text(SOURCE)
    esbuild = machine.npm_package("esbuild") / "bin/esbuild"
    command = [esbuild, "app.ts", "--sourcemap", "--format=cjs", "--outfile=out/app.js", *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "out/app.js"


@pytest.fixture
def bundle(tmp_path):
    return build(tmp_path, "--minify")


def label(bundle):
    """V8's name and place for `churn`: it starts at its parameters."""
    text = bundle.read_text()
    start = text.index("function ") + len("function ")
    column = text.index("(", start)
    return f"{text[start:column]} {bundle}:1:{column + 1}"


def assert_mapped(profile, folder):
    source = str(folder / "app.ts")
    [churn] = [each for each in profile.functions if each.name == "churn"]
    assert (churn.file, churn.line, churn.column) == (source, 5, 10)
    assert profile.sources[source] == SOURCE
    assert not [each for each in profile.run.warnings if "Positions" in each]


@pytest.mark.parametrize("flags", [[], ["--minify"]], ids=["plain", "minified"])
@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_a_cpuprofile(tmp_path, major, flags):
    command = [machine.node(major), "--cpu-prof", "--cpu-prof-name=p", build(tmp_path, *flags)]
    subprocess.run(command, cwd=tmp_path, check=True)
    profile = load([tmp_path / "p"])
    assert_mapped(profile, tmp_path)
    lines = {frame.line for frame in profile.frames if frame.function.name == "churn"} - {None}
    # V8 gives a sample's line without a column, which tells nothing in minified code.
    assert lines == set() if flags else 7 in lines and lines <= set(range(5, 10))


def test_a_heapprofile(tmp_path):
    bundle = build(tmp_path, "--minify")
    subprocess.run([machine.node(), "--cpu-prof", "--cpu-prof-name=p", bundle], cwd=tmp_path)
    # `churn` keeps nothing alive, so its place is taken from V8's other profiler.
    calls = [node["callFrame"] for node in json.loads((tmp_path / "p").read_text())["nodes"]]
    sites = [{"callFrame": call, "selfSize": 64} for call in calls[1:]]
    (tmp_path / "h").write_text(json.dumps({"head": {"callFrame": calls[0], "children": sites}}))
    assert_mapped(load([tmp_path / "h"]), tmp_path)


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_a_perf_data_without_a_log(request, bundle, tmp_path, flag):
    record("perf.data", "-k", "mono", "-g", machine.node(), flag, bundle, cwd=tmp_path)
    pid = script(tmp_path / "perf.data", "-G", "-F", "pid").split()[0]
    request.addfinalizer(lambda: Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True))
    assert_mapped(load([tmp_path / "perf.data"]), tmp_path)
    if flag == "--perf-basic-prof":
        assert_mapped(imported(tmp_path, script(tmp_path / "perf.data")), tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "node;JS:*{} 3\n",
        "node;~{} 3\n",
        "node 7 1.5: 1 cycles:\n\t7f00 JS:^{}+0x4 (/tmp/perf-7.map)\n\n",
        "v8-version,11,3,244,8,-node.33,0\ncode-creation,JS,10,5,0x1000,64,{},0x9000,~\n"
        "tick,0x1010,1000,0,0x0,0\n",
    ],
    ids=["folded", "0x", "perf script", "V8 log"],
)
def test_text(bundle, tmp_path, text):
    assert_mapped(imported(tmp_path, text.format(label(bundle))), tmp_path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\n" + text,
        lambda text: "0;" + text,
        lambda text: text.replace("function ", "function Z", 1),
    ],
    ids=["lines", "columns", "name"],
)
def test_a_script_that_has_changed_is_not_mapped(bundle, tmp_path, edit):
    text = f"node;JS:*{label(bundle)} 3\n"
    bundle.write_text(edit(bundle.read_text()))
    profile = imported(tmp_path, text)
    assert (frames(profile)[-1].function.file, profile.sources) == (str(bundle), {})
    [warning] = profile.run.warnings
    assert "not the text that ran" in warning


def test_a_missing_map_is_named(bundle, tmp_path):
    bundle.with_suffix(".js.map").unlink()
    [warning] = imported(tmp_path, f"node;JS:*{label(bundle)} 3\n").run.warnings
    assert "source map is missing" in warning


def test_nothing_is_mapped_twice(bundle, tmp_path):
    elsewhere = {"version": 3, "sources": ["other.ts"], "mappings": ";".join(["AAAA"] * 20)}
    (tmp_path / "again.map").write_text(json.dumps(elsewhere))
    (tmp_path / "app.ts").write_text(SOURCE + "//# sourceMappingURL=again.map\n")
    subprocess.run(
        [machine.node(), "--prof", "--log-source-code", bundle], cwd=tmp_path, check=True
    )
    store.save(load(list(tmp_path.glob("isolate-*.log"))), tmp_path / "saved")
    assert_mapped(load([tmp_path / "saved"]), tmp_path)


@pytest.mark.parametrize("place", ["0:0", "0:5", "2:1", "1:400", "9999999999:1", "-3:-195"])
def test_a_position_that_cannot_exist_is_not_shown(tmp_path, place):
    (tmp_path / "a.js").write_text("function f() {}\n")
    function = frames(imported(tmp_path, f"node;JS:*f {tmp_path}/a.js:{place} 3\n"))[-1].function
    assert (function.name, function.line, function.column) == ("f", None, None)
