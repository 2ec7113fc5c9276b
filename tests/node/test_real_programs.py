"""Programs from npm. The benchmarks run each on every version; here each version gets one."""

import pytest

from benchmarks import workloads
from benchmarks.profilers import RATE_HZ, Profiler, Truestack
from tests.support import machine
from tests.support.recording import Recording, assert_share

# A slower machine takes more samples of the same work, and so meets more functions to save.
PLAIN_SAMPLES = 4000


@pytest.mark.parametrize(
    ("major", "name"), [(20, "compiler"), (22, "server"), (24, "bundler"), (26, "compiler")]
)
def test_stacks_are_whole_named_and_sure(major, name, tmp_path):
    workload = workloads.WORKLOADS[name]
    machine.npm_package(workload.package)
    (apart := tmp_path / "plain").mkdir()
    plain = workloads.run(workload, Profiler(), machine.node(major), apart, seconds=1).usage
    rate = min(RATE_HZ, round(PLAIN_SAMPLES / plain.own_cpu))
    profiler = Truestack(["-F", str(rate), *(["--precise"] if major == 24 else [])])
    workloads.run(workload, profiler, machine.node(major), tmp_path, seconds=1)
    recording = Recording(tmp_path / profiler.output)

    assert_share(recording.stacks, lambda stack: stack.end == "root", 0.99)
    assert_share(recording.stacks, lambda stack: "[unknown]" not in stack.names, 0.995)
    assert_share(recording.stacks, lambda s: not any(frame["unsure"] for frame in s.frames), 0.95)
    files = {frame["file"] or "" for stack in recording.stacks for frame in stack.script}
    assert any(f"/node_modules/{workload.package}/" in file for file in files)
    assert recording.path.stat().st_size < 5_000_000
