"""At every instruction, the walk must give the return addresses that gdb gives."""

import gzip
import json

import pytest

from tests.support.replays import ends, paths, stacks
from tests.unwind import gdb_oracle
from truestack.arch import AARCH64, X86_64, host
from truestack.model.frames import marker
from truestack.model.profile import End
from truestack.pipeline.binary import Binary

BOTH = pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
DEBUG_FRAME_ONLY = ("-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def assert_same_addresses(monkeypatch, arch, program, seen):
    events = gdb_oracle.mappings(program, seen["maps"])
    with monkeypatch.context() as patch:
        patch.setattr(Binary, "frames", lambda _, offset: [marker(str(offset))])
        profile = gdb_oracle.replay_stops(arch, events, seen["snapshots"])

    def file_offset(pc):
        return next(pc - m.start + m.file_offset for m in events if 0 <= pc - m.start < m.size)

    assert set(ends(profile)) == {End.ROOT}
    for stack, snapshot in zip(stacks(profile), seen["snapshots"], strict=True):
        ours = [int(frame.function.name) for frame in reversed(stack)]
        # We look a return address up one byte earlier.
        apart = [file_offset(pc) - at for pc, at in zip(snapshot["pcs"], ours, strict=True)]
        assert apart[0] == 0
        assert set(apart) <= {0, 1}, snapshot["names"]
        assert not any(frame.unsure for frame in stack), snapshot["names"]
    return paths(gdb_oracle.replay_stops(arch, events, seen["snapshots"]))


def test_a_dynamic_program_through_plt_binder_vdso_signal_and_alloca(tmp_path, monkeypatch):
    program = gdb_oracle.build(host(), "hosted", ["-Wl,-z,lazy"], tmp_path)
    seen = gdb_oracle.stops(host(), program, ["2"], most=1200, stride=7)
    found = assert_same_addresses(monkeypatch, host(), program, seen)
    for passed in ("_dl_", "clock_getres", "handles allocates sorts"):
        assert any(passed in path for path in found), set(found)
    assert all(path.startswith("_start ") for path in found)


@BOTH
def test_deep_recursion(tmp_path, monkeypatch, arch):
    program = gdb_oracle.build(arch, "hosted", ["-static"], tmp_path)
    seen = gdb_oracle.stops(arch, program, ["1000"], most=3)
    found = assert_same_addresses(monkeypatch, arch, program, seen)
    assert found[0].count("recurses") == 1001


@BOTH
@pytest.mark.parametrize("flags", [(), DEBUG_FRAME_ONLY], ids=["eh_frame", "debug_frame"])
def test_a_program_without_libc(tmp_path, monkeypatch, arch, flags):
    program = gdb_oracle.build(arch, "bare", [*gdb_oracle.BARE, *flags], tmp_path)
    seen = gdb_oracle.stops(arch, program, most=400)
    found = assert_same_addresses(monkeypatch, arch, program, seen)
    assert any(path.endswith("raises __restore_rt handles allocates leaf") for path in found)


@BOTH
def test_kept_stops_need_neither_gdb_nor_sampling(monkeypatch, arch):
    program = gdb_oracle.HERE / "fixtures" / f"bare-{arch.name}"
    snapshots = json.loads(gzip.decompress(program.with_suffix(".json.gz").read_bytes()))
    found = assert_same_addresses(monkeypatch, arch, program, {"maps": "", "snapshots": snapshots})
    assert found == [" ".join(reversed(each["names"])) for each in snapshots]
    assert len(set(found)) > 8
