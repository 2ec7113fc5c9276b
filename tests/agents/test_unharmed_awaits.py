"""Programs that use promises hard give the same output under the promise hook of --async."""

from pathlib import Path

import pytest

from tests.support.awaits import BUILDS, node_of

AWAITS = Path(__file__).with_name("programs") / "awaits.js"


def assert_unharmed(stage, build, scene, *flags, ways=("perf",)):
    stage.record_options = ["--async"]
    stage.assert_unharmed(node_of(build), *flags, AWAITS, scene, ways=ways)


@pytest.mark.parametrize("build", BUILDS)
def test_every_kind_of_job_while_the_heap_is_compacted(stage, build):
    flags = "--stress-compaction", "--expose-gc"
    assert_unharmed(stage, build, "medley", *flags, ways=("perf", "ptrace"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, 24, "official"])
@pytest.mark.parametrize(
    "scene", ["workers", "ownHooks", "rejections", "overflow", "contexts", "inspected"]
)
def test_hard_uses_of_promises(stage, build, scene):
    assert_unharmed(stage, build, scene)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("build", "flag"), [(20, "--experimental-permission"), (26, "--permission")]
)
def test_under_the_permission_model(stage, build, flag):
    assert_unharmed(stage, build, "medley", flag, "--no-warnings", f"--allow-fs-read={AWAITS}")
