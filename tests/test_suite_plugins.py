"""The suite's own plugins, each tried on a small suite in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import sandbox, tiers

ROOT = Path(__file__).parents[1]


def run_pytest(folder, files, *arguments, env=(), **options):
    (folder / "tests").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / "tests" / name).write_text(f"import pytest\n{text}")
    plugins = ("-p", "tests.support.skips", "-p", "tests.support.tiers", "--import-mode=importlib")
    own = {"PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--rootdir", folder, *arguments],
        cwd=folder,
        env=os.environ | own | dict(env),
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def outcomes(result):
    return dict(re.findall(r"(?m)^tests/\S+::test_(\S+) ([A-Z]+)", result.stdout))


SKIPPING = """
@pytest.fixture
def tool(): pytest.skip("gdb is not installed")
def test_in_fixture(tool): pass
def test_in_body(): pytest.skip("it did not work")
@pytest.mark.skipif(True, reason="no time")
def test_marked(): pass
@pytest.mark.xfail
def test_xfail(): assert False
def test_expected(): pytest.skip("Deno's binary has no symbols")
def test_corpus(): pytest.skip("TRUESTACK_CORPUS does not name a folder")
def test_passing(): pass
"""


def test_strict_skips_fail_whatever_is_not_expected_on_this_machine(tmp_path):
    files, env = {"test_a.py": SKIPPING}, {"TRUESTACK_CORPUS": str(tmp_path)}
    assert run_pytest(tmp_path, files, env=env).returncode == 0
    result = run_pytest(tmp_path, files, "-v", "--strict-skips", env=env)
    assert result.returncode == 1
    assert outcomes(result) == {
        "in_fixture": "ERROR",
        "in_body": "FAILED",
        "marked": "ERROR",
        "xfail": "FAILED",
        "expected": "SKIPPED",
        "corpus": "FAILED",
        "passing": "PASSED",
    }
    assert "unexpected skip: gdb is not installed" in result.stdout


def test_a_strict_xfail_alone_fails_the_run(tmp_path):
    files = {"test_a.py": SKIPPING}
    assert run_pytest(tmp_path, files, "--strict-skips", "-k", "xfail").returncode == 1


def test_a_skipped_module_fails_even_in_the_tier_that_would_not_run_it(tmp_path):
    files = {"test_a.py": "pytest.importorskip('absent')", "test_b.py": "def test_b(): pass"}
    result = run_pytest(tmp_path, files, "--strict-skips", "-m", "exhaustive")
    assert result.returncode == pytest.ExitCode.INTERRUPTED
    assert "unexpected skip: could not import 'absent'" in result.stdout


def test_a_sampler_that_the_kernel_refuses_is_an_expected_skip(tmp_path):
    test = """from tests.support import machine
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_it(sampler): machine.require_sampler(sampler)
"""
    denied = sandbox.denying("perf_event_open", "ptrace")
    result = run_pytest(tmp_path, {"test_a.py": test}, "-v", "--strict-skips", preexec_fn=denied)
    assert outcomes(result) == {"it[perf]": "SKIPPED", "it[ptrace]": "SKIPPED"}


VERSIONED = """
@pytest.fixture(scope="module", params=[20, 22, 24, "deno"])
def server(request): pass
def test_fixture(server): pass
@pytest.mark.parametrize("mode", "ab")
@pytest.mark.parametrize("major", [24, 26])
def test_without_the_usual(major, mode): pass
@pytest.mark.parametrize("runtime", ["java", "node20", "node22", "python3.12", "python3.13"])
def test_mixed(runtime): pass
@pytest.mark.parametrize("size", [0, 20, 24])
def test_sizes(size): pass
@pytest.mark.exhaustive
def test_marked(): pass
"""


def test_the_quick_tier_keeps_one_version_and_the_other_tier_has_the_rest(tmp_path):
    (tmp_path / "node").write_text("#!/bin/sh\necho v22.1.0\n")
    (tmp_path / "node").chmod(0o755)
    files = {"test_a.py": VERSIONED, "test_installation.py": "def test_listed(): pass"}
    quick, rest = (
        set(outcomes(run_pytest(tmp_path, files, "-v", "-m", tier, env={"PATH": str(tmp_path)})))
        for tier in ("not exhaustive", "exhaustive")
    )
    assert quick == {
        *("fixture[22]", "without_the_usual[24-a]", "without_the_usual[24-b]"),
        *("mixed[java]", "mixed[node22]", "mixed[python3.13]"),
        *("sizes[0]", "sizes[20]", "sizes[24]"),
    }
    assert rest == {
        *("fixture[20]", "fixture[24]", "fixture[deno]"),
        *("without_the_usual[26-a]", "without_the_usual[26-b]"),
        *("mixed[node20]", "mixed[python3.12]", "marked", "listed"),
    }


@pytest.mark.exhaustive
def test_the_quick_tier_touches_every_area_and_its_tables_name_real_tests():
    def collected(tier):
        command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", tier]
        listing = subprocess.check_output(command, cwd=ROOT, text=True)
        return re.findall(r"(?m)^tests/(\S+\.py)::(.*)", listing)

    def areas(cases):
        return {Path(file).parent for file, _ in cases}

    quick, rest = collected("not exhaustive"), collected("exhaustive")
    assert areas(quick) >= areas(rest)
    for table, cases in ((tiers.SLOW_FILES, quick), (tiers.SLOW_CASES, rest)):
        for file, patterns in table.items():
            assert (ROOT / "tests" / file).exists()
            names = "\n".join(name for each, name in cases if each == file)
            assert [pattern for pattern in patterns if not re.search(pattern, names)] == [], file
