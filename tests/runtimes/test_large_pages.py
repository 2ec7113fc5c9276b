"""A Node that has moved its text to large pages."""

import subprocess

import pytest

from tests.support import machine
from tests.support.recording import assert_share, record, run_plainly
from tests.support.runtimes import attach, is_sure

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def node_on_large_pages():
    for node in (machine.program("node"), *machine.installed("node*/bin/node")):
        if not run_plainly(node, "--use-largepages=on", "-e", "0").stderr:
            return [node, "--use-largepages=on"]
    pytest.skip("no Node here can move its text to large pages")


def test_nodes_builtins_keep_their_names_when_attached(tmp_path, node_on_large_pages):
    source = "console.log(); for (;;) JSON.parse('[1,2,3]'.replace('1', Math.random()));"
    with subprocess.Popen([*node_on_large_pages, "-e", source], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            stacks = attach(tmp_path, process.pid).through("JsonParse")
        finally:
            process.kill()
    assert_share(stacks, lambda s: "CEntry" in s.names[s.names.index("JsonParse") - 1], 0.95)


def test_nodes_text_keeps_its_names_on_large_pages(tmp_path, node_on_large_pages, sampler):
    source = "function parse() { JSON.parse('[1,2,3]'.replace('1', Math.random())); }"
    source += "while (process.cpuUsage().user < 6e5) for (let i = 0; i < 1e4; i++) parse();"
    recording = record(tmp_path, *node_on_large_pages, "-e", source, options=sampler)
    assert_share(recording.through("JsonParse"), is_sure, 0.95)
    assert_share(recording.stacks, lambda stack: "[unknown]" not in stack.names, 0.98)
