"""For the same calls, the C header must write what truestack.emit writes, and refuse the same."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from tests.emit.header_calls import Calls
from tests.support import machine
from tests.support.c_header import IMPLEMENTATION, SANITIZERS, build
from truestack import arch

DRIVER = Path(__file__).parent / "programs" / "calls.c"
HOST = arch.host().name
(OTHER,) = set(arch.BY_NAME) - {HOST}
SEEDS = range(120)


def timeless(folder):
    """Both files, with zeros for times and for the ids of process and thread."""
    (path,) = folder.glob("*.dump")
    data, at = bytearray(path.read_bytes()), 40
    assert struct.unpack_from("<I", data, 20)[0] == int(path.stem.removeprefix("jit-"))
    data[20:32] = bytes(12)
    while at < len(data):
        kind, length = struct.unpack_from("<II", data, at)
        blanked = 16 if kind < 2 else 8
        data[at + 8 : at + 8 + blanked] = bytes(blanked)
        at += length
    lines = re.sub(rb'","time":\d+', b'","time":0', path.with_suffix(".positions").read_bytes())
    return lines.splitlines(keepends=True), data


@pytest.mark.parametrize(
    ("architecture", "compiler", "options"),
    [
        pytest.param(HOST, "gcc", (), id="glibc"),
        pytest.param(HOST, "gcc", SANITIZERS, id="sanitized", marks=pytest.mark.exhaustive),
        pytest.param(HOST, "musl-gcc", ("-static",), id="musl", marks=pytest.mark.exhaustive),
        pytest.param(
            OTHER, f"{OTHER}-linux-gnu-gcc", ("-static",), id=OTHER, marks=pytest.mark.exhaustive
        ),
    ],
)
def test_the_bytes_are_those_of_emit(tmp_path, request, architecture, compiler, options):
    emulator = [] if architecture == HOST else [machine.program(f"qemu-{architecture}")]
    options = "-std=c99", *options
    library = build(tmp_path / "header.o", *options, "-c", *IMPLEMENTATION, compiler=compiler)
    driver = build(tmp_path / "calls", *options, DRIVER, library, compiler=compiler)
    calls, folders = Calls(architecture), []
    for seed in SEEDS:
        folders.append([tmp_path / f"{seed}-{language}" for language in ("python", "c")])
        for folder in folders[-1]:
            folder.mkdir()
        calls.add_dump(f"{request.node.callspec.id} {seed}", *folders[-1])

    result = subprocess.run(
        [*emulator, driver], input=calls.script, capture_output=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.decode().splitlines() == calls.answers
    for python_folder, c_folder in folders:
        assert timeless(c_folder) == timeless(python_folder), c_folder.name
    for name in [
        "load",
        "move",
        "unload",
        "deopt",
        "function",
        "at",
        "save",
        "set_frame",
        "leave_frame",
        "restore",
    ]:
        assert calls.counts[name, True] > 20, name
        assert calls.counts[name, False], name
