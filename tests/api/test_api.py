import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import truestack
from tests.exports import cases
from tests.support import machine
from tests.support.capturing import require_sampler
from tests.support.command import truestack as run_command
from tests.support.profiles import APP
from truestack import store

MANUAL = Path(__file__).parents[2] / "docs/python-api.md"


def loaded(case, folder):
    store.save(case(), folder / "a.truestack")
    return truestack.load(str(folder / "a.truestack"))


def test_importing_the_package_loads_nothing_else():
    probe = "import sys, truestack; print([m for m in sys.modules if 'truestack.' in m])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[]\n"


def test_every_public_name_is_there_and_documented():
    assert set(truestack.__all__) <= set(dir(truestack))
    members = [name for name in vars(truestack.Profile) if not name.startswith("_")]
    assert [name for name in truestack.__all__ + members if name not in MANUAL.read_text()] == []
    with pytest.raises(AttributeError):
        _ = truestack.absent


def test_functions_are_those_of_the_report(tmp_path):
    profile = loaded(cases.varied, tmp_path)
    report = json.loads(run_command("report", tmp_path / "a.truestack", "--json").stdout)
    keys = ["name", "self", "total", "self_ms", "total_ms"]
    rows = pd.DataFrame(profile.functions())[keys].to_dict("records")
    assert rows == [{key: row[key] for key in keys} for row in report["functions"]]
    assert (profile.sample_count, profile.complete, profile.sure) == (101, 94 / 101, 91 / 101)
    assert "LoadIC" in profile.functions(internals=True)["name"]


def test_samples_lead_to_their_stacks(tmp_path):
    profile = loaded(cases.varied, tmp_path)
    samples = pd.DataFrame(profile.samples())
    assert samples.groupby("thread").weight_ms.sum().to_dict() == {
        "node": 65,
        "worker": 13,
        "child": 23,
    }
    assert samples.groupby("end")["count"].sum().to_dict() == {"root": 94, "stack-copy-ended": 7}
    in_stub = samples.iloc[42]
    assert (in_stub["name"], in_stub.line, in_stub.tier) == ("leaf", 5, "turbofan")
    stack = profile.stack(in_stub["stack"])
    assert stack["name"].tolist() == ["main", "mid", "leaf", "LoadIC"]
    assert stack["line"].tolist() == [2, 8, 5, -1]
    with pytest.raises(IndexError):
        profile.stack(-1)


def test_deopts_and_filters(tmp_path):
    profile = loaded(cases.varied, tmp_path)
    (site,) = pd.DataFrame(profile.deopts()).itertuples()
    assert (site.function, site.name, site.file, site.line) == ("mid", "leaf", APP, 5)
    assert (site.loop, site.routine, site.in_runtime) == (False, False, False)
    assert profile.filter(thread="worker").sample_count == 13
    assert profile.filter(process=100, start_ms=30, end_ms=50, focus="leaf").sample_count == 15
    with pytest.raises(truestack.TruestackError, match="no thread matches"):
        profile.filter(thread="absent")


def test_changing_a_table_leaves_the_profile_as_it_was(tmp_path):
    profile = loaded(cases.varied, tmp_path)
    first = pd.DataFrame(profile.samples(internals=True))
    for column in profile.samples(internals=True).values():
        column[:] = 0
    assert first.equals(pd.DataFrame(profile.samples(internals=True)))


def test_tables_of_empty_and_untimed_profiles(tmp_path):
    empty, untimed = loaded(cases.empty, tmp_path), loaded(cases.untimed, tmp_path)
    assert all(
        pd.DataFrame(each).empty for each in (empty.functions(), empty.samples(), empty.deopts())
    )
    assert empty.complete is None
    assert untimed.functions()["self"].tolist() == [12, 3]
    assert np.isnan(untimed.functions()["self_ms"]).all()


def test_a_part_can_be_saved_and_exported(tmp_path):
    part = loaded(cases.varied, tmp_path).filter(thread=101)
    part.save(tmp_path / "part")
    truestack.load(tmp_path / "part").export(tmp_path / "out", "folded")
    assert (tmp_path / "out").read_text() == "(unsure);walk 3\nwalk;walk;walk 10\n"


@pytest.mark.parametrize("format", ["folded", "cpuprofile"])
def test_a_doubt_survives_an_export_and_an_import(tmp_path, format):
    loaded(cases.varied, tmp_path).filter(thread=101).export(tmp_path / "out", format)
    imported = truestack.load(tmp_path / "out")
    assert "(unsure)" not in imported.functions(internals=True)["name"]
    samples = imported.samples()
    assert samples["count"][samples["unsure"].astype(bool)].sum() == 3


def test_mistakes_raise_at_once(tmp_path):
    with pytest.raises(truestack.TruestackError, match="No such file"):
        truestack.load(tmp_path / "absent")
    with pytest.raises(TypeError, match="list of words"):
        truestack.record("node app.js")
    with pytest.raises(TypeError, match="whole numbers"):
        truestack.record(["true"], rate_hz=99.5)
    for wrong in ({"pid": 0}, {"rate_hz": 0}, {"duration": -1}, {"sampler": "other"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            truestack.record(["true"], **wrong)


def test_a_command_that_fails_gives_a_profile_and_one_that_is_missing_an_error():
    require_sampler("perf")
    assert truestack.record(["sh", "-c", "exit 3"]).exit_status == 3
    with pytest.raises(truestack.TruestackError, match="not found"):
        truestack.record(["no-such-command"])


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch, capsys):
    require_sampler("perf")
    monkeypatch.setenv("PATH", str(Path(machine.node()).parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(js|python)\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    Path("app.js").write_text("".join(code for language, code in blocks if language == "js"))
    exec("\n".join(code for language, code in blocks if language == "python"), {})
    assert "isPrime" in capsys.readouterr().out
    assert "isPrime" in truestack.load("app.truestack").functions()["name"]


def test_a_recording_leaves_nothing_of_its_processes_behind(tmp_path):
    program = f"""
import gc, truestack
churn = "for (let i = 0; i < 1500; i++) new Function(`/* ${{'x'.repeat(5000)}} */ return ${{i}}`)()"
truestack.record([{machine.node()!r}, "-e", churn])
gc.collect()
print([each for each in gc.get_objects() if type(each).__name__ in ("V8", "Block", "Extent")][:3])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")
