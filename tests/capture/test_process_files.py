import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import sandbox
from tests.support.capturing import descendants, running
from truestack.capture.process_files import ProcessFiles


def content(file):
    if file is None:
        return None
    with file:
        return file.read()


def shell(script, *arguments, prefix=(), **options):
    """Runs the script, prints a line, and waits."""
    return running(*prefix, "sh", "-c", f"{script}; echo; read _", *arguments, **options)


def test_what_it_knows_of_a_process_outlives_it(tmp_path):
    (tmp_path / "near").write_text("by")
    with shell("true", "name", "", cwd=tmp_path, env={"A": "b=c"}) as process:
        process.stdout.readline()
        files = ProcessFiles(process.pid)
        code = files.mappings()[0]
        with open(code.path, "rb") as binary:
            assert files.read_memory(code.start, 64) == os.pread(
                binary.fileno(), 64, code.file_offset
            )
        assert files.read_memory(0, 8) == files.read_memory(2**64 - 8, 8) == b""
    assert not files.is_alive
    assert (files.cmdline[-2:], files.environ) == (["name", ""], {"A": "b=c"})
    assert (files.inner_pid, files.uid) == (process.pid, os.geteuid())
    assert content(files.open("near")) == b"by"
    assert (files.mappings(), files.read_memory(code.start, 8)) == ([], b"")


def test_files_in_another_namespace_are_read_even_after_it_ends(tmp_path):
    (tmp_path / "file").write_text("outside")
    script = 'mount -t tmpfs none "$0"; printf inside > "$0/file"; ln -s "$0/file" "$0/link"'
    with shell(script, tmp_path, prefix=sandbox.own_namespaces()) as process:
        process.stdout.readline()
        files = ProcessFiles(descendants(process.pid)[0])
        assert files.inner_pid == 1
        assert content(files.open(f"{tmp_path}/link")) == b"inside"
        process.communicate()
    assert content(files.open_trusted(f"{tmp_path}/file")) == b"inside"
    assert content(files.open(f"/../..{tmp_path}/link")) == b"inside"
    child_that_was_missed = ProcessFiles(process.pid, files)
    assert content(child_that_was_missed.open(f"{tmp_path}/file")) == b"inside"


def test_descriptors_stay_few_and_are_closed():
    gc.collect()  # or the files of earlier tests may close meanwhile
    before = len(os.listdir("/proc/self/fd"))
    family = [ProcessFiles(os.getpid())]
    prefix = sandbox.own_namespaces()
    for _ in range(80):
        with shell("true", prefix=prefix) as process:
            process.stdout.readline()
            family += [ProcessFiles(process.pid, family[0]) for _ in range(3)]
    assert before < len(os.listdir("/proc/self/fd")) <= before + 128
    family.clear()
    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize("known_by", ["inode", "build id"])
def test_a_replaced_binary_is_never_taken_for_the_one_that_runs(subject, tmp_path, known_by):
    program = Path(shutil.copy(subject, tmp_path))
    with running(program, "serve", 0) as process:
        process.stdout.readline()
        files = ProcessFiles(process.pid)
        mapping = next(each for each in files.mappings() if each.path == str(program))
        if known_by == "build id":
            notes = subprocess.check_output(["readelf", "-n", program], text=True)
            build_id = bytes.fromhex(notes.partition("Build ID:")[2].split()[0])
            mapping = mapping._replace(inode=None, build_id=build_id)
        os.replace(shutil.copy(shutil.which("sh"), tmp_path / "new"), program)
        assert content(files.open_mapped(mapping)) == Path(subject).read_bytes()
    assert files.open_mapped(mapping) is None


def test_only_plain_files_of_the_target_are_trusted(tmp_path):
    files = ProcessFiles(os.getpid())
    for name in ("own", "linked"):
        (tmp_path / name).write_text("text")
    (tmp_path / "symbolic").symlink_to(tmp_path / "own")
    (tmp_path / "hard").hardlink_to(tmp_path / "linked")
    os.mkfifo(tmp_path / "pipe")
    assert content(files.open_trusted(f"{tmp_path}/own")) == b"text"
    for name in ("symbolic", "hard", "pipe", "missing", ".", "nul\0"):
        assert files.open_trusted(f"{tmp_path}/{name}") is None
    assert files.open(f"{tmp_path}/pipe") is files.open("/dev/zero") is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_of_another_user_is_not_trusted(open_folder):
    (open_folder / "planted").write_text("false")
    with shell('printf true > "$0/own"', open_folder, prefix=sandbox.unprivileged()) as process:
        process.stdout.readline()
        files = ProcessFiles(process.pid)
    assert files.uid == sandbox.NOBODY
    assert content(files.open_trusted(f"{open_folder}/own")) == b"true"
    assert files.open_trusted(f"{open_folder}/planted") is None


def test_a_deleted_file_that_is_still_open_is_found(tmp_path):
    with shell('exec 5> "$0/log"; printf kept >&5; rm "$0/log"', tmp_path) as process:
        process.stdout.readline()
        assert content(ProcessFiles(process.pid).open_trusted(f"{tmp_path}/log")) == b"kept"
