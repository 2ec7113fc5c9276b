"""Runs the commands of the manual's CI job on a pull request that adds a slow pattern."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import machine
from tests.support.command import TRUESTACK

MANUAL = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()
STEPS = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])["jobs"]["profile"][
    "steps"
]
SCRIPTS = {step["name"]: step["run"] for step in STEPS if "run" in step}
ON_A_FINDING = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[-1]

BENCH = """\
function burn(microseconds, work) {
  const start = process.cpuUsage().user;
  while (process.cpuUsage().user - start < microseconds) work();
}
function accepts(name) {
  return /%s/.test(name);
}
burn(%d, () => accepts("a".repeat(18) + "!"));
"""


@pytest.mark.exhaustive
def test_the_job_fails_and_says_why(tmp_path):
    for side, pattern, microseconds in (("before", "^a+$", 50_000), ("after", "^(a+)+$", 700_000)):
        (tmp_path / side).mkdir()
        (tmp_path / side / "bench.js").write_text(BENCH % (pattern, microseconds))
    summary = tmp_path / "summary.md"
    path = f"{Path(machine.node()).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(summary)}

    def run(script):
        # As GitHub runs a step. The function stands in for what "Install" provides.
        script = f'truestack() {{ {shlex.join(TRUESTACK)} "$@"; }}\n{script}'
        command = ["bash", "-e", "-c", script]
        return subprocess.run(command, cwd=tmp_path, env=environment, check=False).returncode

    assert list(SCRIPTS) == ["Install", "Record", "Compare"]
    assert run(SCRIPTS["Record"]) == 0
    assert run(SCRIPTS["Compare"]) == 1
    text = summary.read_text()
    assert "The gate failed" in text
    assert re.search(r"New findings\n\n- \*\*regexp\*\* `bench.js:6`", text)
    assert "return /^(a+)+$/.test(name);" in text
    assert all((tmp_path / name).is_file() for name in STEPS[-1]["with"]["path"].split())
    assert run(ON_A_FINDING) == 1

    # The pull request that takes it back.
    run("mv before.truestack x; mv after.truestack before.truestack; mv x after.truestack")
    assert run(SCRIPTS["Compare"]) == 0
    assert re.search(r"Findings that are gone: .*regexp in `accepts`", summary.read_text())
    assert run(ON_A_FINDING) == 0
