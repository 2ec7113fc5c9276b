"""Builds a C program, has gdb step through it, and replays gdb's stops as samples.

`python -m tests.unwind.gdb_oracle` makes the files in fixtures/ anew.
"""

import gzip
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import machine
from tests.support.replays import Taken, replayed
from truestack import arch as architectures
from truestack.formats.elf import ElfFile
from truestack.model.events import Mapped
from truestack.pipeline.binaries import own_vdso

HERE = Path(__file__).parent
OPTIMIZED = ("-O2", "-fomit-frame-pointer")
BARE = ("-nostdlib", "-static", "-fno-stack-protector", "-Wl,-z,max-page-size=4096,--build-id")
# gdb 13 cannot read a signal frame that holds SVE registers.
_PLAIN_CPU = {"aarch64": ("-cpu", "cortex-a72"), "x86_64": ()}


def build(arch, source, flags, folder):
    compiler = "gcc" if arch == architectures.host() else f"{arch.name}-linux-gnu-gcc"
    output = folder / f"{source}-{arch.name}"
    command = [machine.program(compiler), *OPTIMIZED, *flags, f"{source}.c", "-o", output]
    subprocess.run(command, check=True, cwd=HERE / "programs")
    return output


def stops(arch, program, arguments=(), *, most, stride=1):
    output, socket = program.with_suffix(".json"), program.with_suffix(".socket")
    native = arch == architectures.host()
    gdb = machine.program("gdb" if native else "gdb-multiarch")
    settings = {
        "registers": arch.register_names,
        "start": [f"run {' '.join(arguments)}"],
        "native": native,
        "most": most,
        "stride": stride,
        "output": str(output),
    }
    emulator = None
    if not native:
        qemu = machine.program(f"qemu-{arch.name}")
        emulator = subprocess.Popen(
            [qemu, *_PLAIN_CPU[arch.name], "-g", socket, program, *arguments]
        )
        wait = f"shell for _ in $(seq 1200); do [ -S '{socket}' ] && break; sleep 0.05; done"
        settings["start"] = [wait, f"target remote {socket}", "continue"]
    try:
        ran = subprocess.run(
            [
                gdb,
                "-nx",
                "-batch",
                "-iex",
                "set debug-file-directory /",
                "-x",
                HERE / "programs" / "snapshots.py",
                program,
            ],
            env={**os.environ, "SNAPSHOTS": json.dumps(settings), "DEBUGINFOD_URLS": ""},
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        if emulator:
            emulator.kill()
            emulator.wait()
    assert output.exists(), ran.stderr
    return json.loads(output.read_text())


def mappings(program, maps):
    """From /proc/PID/maps, or else from the segments of a static program."""
    if not maps:
        loads = [load for load in ElfFile.open(program).loads if load.executable]
        return [Mapped(0, 7, x.address, x.file_size, x.offset, str(program)) for x in loads]
    found = []
    for span, rights, offset, _, _, *path in map(str.split, maps.splitlines()):
        start, end = (int(each, 16) for each in span.split("-"))
        if "x" in rights and path:
            build_id = own_vdso().build_id if path == ["[vdso]"] else None
            found.append(Mapped(0, 7, start, end - start, int(offset, 16), path[0], build_id))
    return found


def replay_stops(arch, events, snapshots):
    taken = [
        Taken(time, each["registers"], bytes.fromhex(each["stack"]))
        for time, each in enumerate(snapshots, 1)
    ]
    return replayed(events, taken, arch=arch)


if __name__ == "__main__":
    for each in architectures.BY_NAME.values():
        with tempfile.TemporaryDirectory() as scratch:
            built = build(each, "bare", BARE, Path(scratch))
            kept = json.dumps(stops(each, built, most=400)["snapshots"]).encode()
            shutil.copyfile(built, HERE / "fixtures" / built.name)
            (HERE / "fixtures" / f"{built.name}.json.gz").write_bytes(gzip.compress(kept, mtime=0))
