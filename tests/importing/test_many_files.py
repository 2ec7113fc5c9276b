"""Any number of files, or a folder of them."""

import gzip
import json
import resource
import shutil
import struct

import pytest

import truestack as api
from tests.importing.test_inputs import FOLDED, TEXTS
from tests.importing.test_perf_data import build, record
from tests.support import dumps, made_up_recording
from tests.support.command import truestack
from tests.support.imports import folded, imported
from truestack import store
from truestack.errors import FormatError
from truestack.pipeline.importing.load import load

_DESCRIPTORS = 40


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (_DESCRIPTORS, _DESCRIPTORS))


def report(*files):
    return json.loads(truestack("report", "--json", *files, preexec_fn=few_descriptors).stdout)


@pytest.mark.parametrize("as_folder", [False, True])
def test_more_files_than_descriptors(tmp_path, as_folder):
    contents = [text.encode() for text in TEXTS.values()]
    store.save(imported(tmp_path, FOLDED), tmp_path / "saved")
    contents += [(tmp_path / "saved").read_bytes(), gzip.compress(contents[0])]
    samples = sum(folded(imported(tmp_path, each)).total() for each in contents)
    (folder := tmp_path / "many").mkdir()
    for n, content in enumerate(contents * _DESCRIPTORS):
        (folder / str(n)).write_bytes(content)
    result = report(*([folder] if as_folder else folder.iterdir()))
    assert result["samples"] == _DESCRIPTORS * samples


def of_process(data, pid):
    return data.replace(struct.pack("<II", dumps.PID, dumps.PID), struct.pack("<II", pid, pid))


@pytest.mark.parametrize("side", ["map", "dump"])
def test_more_side_files_than_descriptors(tmp_path, side):
    pids, records = range(5_000_001, 5_000_001 + 2 * _DESCRIPTORS), []
    for pid in pids:
        own = [made_up_recording.mapping("//anon", 0x20000, 4096)]
        if side == "map":
            (tmp_path / f"perf-{pid}.map.gz").write_bytes(gzip.compress(b"20000 10 f%d\n" % pid))
        else:
            dump = dumps.header() + dumps.function(f"f{pid}", 0x20000, 1)
            (tmp_path / f"jit-{pid}.dump").write_bytes(dump)
            own.append(made_up_recording.mapping(f"/gone/jit-{pid}.dump", 0x10000, 4096))
        own.append(struct.pack("<IHHQIIQ", 9, 2, 32, 0x20001, dumps.PID, dumps.PID, 2000))
        records += [of_process(each, pid) for each in own]
    made_up_recording.write(tmp_path / "perf.data", "//anon", [], others=records)
    functions = report(tmp_path)["functions"]
    assert {each["name"] for each in functions if each["self"]} == {f"f{pid}" for pid in pids}


def test_more_recordings_of_a_binary_than_descriptors(tmp_path):
    path = record(tmp_path / "perf.data", "-g", build(tmp_path))
    (folder := tmp_path / "many").mkdir()
    for n in range(_DESCRIPTORS):
        shutil.copy(path, folder / str(n))
    one, many = (
        {each["name"]: each["self"] for each in report(files)["functions"]}
        for files in (path, folder)
    )
    assert many["leaf"] == _DESCRIPTORS * one["leaf"]


def test_runs_with_equal_pids_keep_their_own_side_files(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        code = made_up_recording.mapping("//anon", 0x20000, 4096)
        made_up_recording.write(tmp_path / name / "p", "//anon", [(9, 0x20001)], others=[code])
        (tmp_path / name / f"perf-{dumps.PID}.map").write_text(f"20000 10 {name}\n")
    for paths in (sorted(tmp_path.iterdir()), sorted(tmp_path.glob("*/*"))):
        assert [stack.split(";")[-1] for stack in folded(load(paths))] == ["first", "second"]


@pytest.mark.parametrize(
    "content", [b"", b'{"nodes": [{"callFrame": {', b"PERFILE2\x68", b"SQLite format 3\0", b"\0\1"]
)
def test_a_bad_file_among_good_ones_costs_a_warning(tmp_path, content):
    (tmp_path / "bad").write_bytes(content)
    (tmp_path / "good").write_text(FOLDED)
    for profile in (api.load(tmp_path), api.load(tmp_path / "bad", tmp_path / "good")):
        [warning] = profile.warnings
        assert (profile.sample_count, str(tmp_path / "bad") in warning) == (5, True)


def test_many_bad_files_give_few_warnings_and_alone_an_error(tmp_path):
    with pytest.raises(FormatError, match="no file directly in that folder"):
        load([tmp_path])
    for n in range(30):
        (tmp_path / str(n)).touch()
    with pytest.raises(FormatError, match=r"it is empty \(nor can 29 other files"):
        load([tmp_path])
    (tmp_path / "good").write_text(FOLDED)
    assert load([tmp_path]).run.warnings[5:] == ["25 more files could not be read either."]


def test_nothing_in_a_folder_counts_twice(tmp_path):
    for name in ("stacks", "stacks.old", ".stacks.swp"):
        (tmp_path / name).write_text(FOLDED)
    (tmp_path / "latest").symlink_to("stacks")
    for _ in range(2):
        assert "(5 samples)" in truestack("import", ".", "stacks", cwd=tmp_path).stderr
    assert any("count twice" in warning for warning in load([tmp_path]).run.warnings)


def test_merge_never_replaces_an_input_that_it_could_not_read(tmp_path):
    (tmp_path / "total").write_bytes(b"SQLite format 3\0")
    (tmp_path / "new").write_text(FOLDED)
    truestack("merge", "total", "new", "-o", "total", status=1, cwd=tmp_path)
    assert (tmp_path / "total").read_bytes() == b"SQLite format 3\0"
