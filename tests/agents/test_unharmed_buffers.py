"""Programs that use ArrayBuffers hard give the same output while --allocations samples them."""

from pathlib import Path

import pytest

from tests.support.awaits import node_of

BUFFERS = Path(__file__).with_name("programs") / "buffers.js"


def assert_unharmed(stage, build, scene, *flags, ways=("perf",)):
    stage.record_options = ["--allocations"]
    stage.assert_unharmed(node_of(build), "--expose-gc", *flags, BUFFERS, scene, ways=ways)


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, 24, "official"])
@pytest.mark.parametrize("scene", ["contents", "limits", "workers"])
def test_hard_uses_of_buffers(stage, build, scene):
    assert_unharmed(stage, build, scene)


@pytest.mark.exhaustive
@pytest.mark.parametrize("flag", ["--zero-fill-buffers", "--debug-arraybuffer-allocations"])
def test_node_s_other_ways_to_allocate(stage, flag):
    assert_unharmed(stage, 22, "contents", flag, ways=("ptrace",))
