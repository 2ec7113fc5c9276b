"""Node as nodejs.org builds it. Unlike most packagers' builds, it starts from a snapshot."""

from pathlib import Path

import playwright
import pytest

from tests.support.recording import NODE_PROGRAMS, assert_share, environment, record, run_plainly

NODE = Path(playwright.__file__).parent / "driver" / "node"


@pytest.fixture(autouse=True)
def _has_snapshot():
    if (
        run_plainly(NODE, "-p", "process.config.variables.node_use_node_snapshot").stdout
        != "true\n"
    ):
        pytest.skip("Playwright's copy of Node has no start-up snapshot")


@pytest.mark.parametrize("options", [[], ["--env-file", ".env"]], ids=["plain", "env-file"])
def test_nodes_own_interpreted_callers_are_named(tmp_path, options):
    (tmp_path / ".env").write_text("PORT=80\n")
    recording = record(tmp_path, NODE, *options, NODE_PROGRAMS / "family" / "hot.js", "work")
    assert_share(recording.through("hot_work"), lambda stack: "wrapModuleLoad" in stack.names, 1)


@pytest.mark.parametrize(
    ("variables", "env_file"),
    [({}, ""), ({"NODE_OPTIONS": "--title=given"}, ""), ({}, "NODE_OPTIONS=--title=filed")],
)
def test_node_options_are_as_without_us(tmp_path, variables, env_file):
    (tmp_path / ".env").write_text(env_file)
    shown = "[process.env.NODE_OPTIONS, process.title, process.execArgv[0]]"
    command = [NODE, "--env-file=.env", "-p", shown]
    options = {"cwd": tmp_path, "env": environment(NODE, **variables)}
    plain = run_plainly(*command, **options)
    assert record(tmp_path, *command, **options).result.stdout == plain.stdout
