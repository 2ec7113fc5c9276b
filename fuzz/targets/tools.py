"""What `truestack inject` takes: a recording, and the jitdump that it mentions."""

import io
import mmap
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fuzz.targets.code import jitdump_seeds
from tests.support import dumps, made_up_recording
from truestack.errors import FormatError
from truestack.formats.eh_frame import FrameSection
from truestack.formats.elf import ElfFile
from truestack.formats.perf_data import PerfData
from truestack.tools.inject import run

_SEPARATOR = b"<dump>"
_FIRST, _SECOND, _COPY = 0x10000, 0x11000, 0x40_0000
_FORK, _TIME_CONVERSION = 7, 79


def inject(data: bytes) -> None:
    """Whatever is accepted must keep its samples, and give files that can be read again."""
    recording, _, dump = data.partition(_SEPARATOR)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:
        folder, output = Path(name), io.BytesIO()
        (folder / "perf.data").write_bytes(recording)
        (folder / "jit-7.dump").write_bytes(dump)
        folders = {"input_folder": folder, "output_folder": folder}
        summary = run.inject(PerfData(folder / "perf.data"), output, **folders, notify=_ignore)
        (folder / "jit.data").write_bytes(output.getvalue())
        before = _sampled(folder / "perf.data")
        try:
            assert _sampled(folder / "jit.data") == before
            for path in summary.files:
                _read_tables(path)
        except FormatError as error:
            raise AssertionError("a file was written that does not open") from error


def _ignore(_: str) -> None:
    pass


def _sampled(path: Path) -> list[tuple[int, int]]:
    batches = PerfData(path).batches()
    return sorted(row for batch in batches for row in batch.samples.rows[["time", "ip"]].tolist())


def _read_tables(path: Path) -> None:
    # Mapped, since the file may have gigabytes of holes.
    with path.open("rb") as file:
        elf = ElfFile(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    section = elf.section(".eh_frame")
    assert section
    list(FrameSection(elf.section_data(".eh_frame") or b"", section.address).fdes())


def _recording(*others: bytes, monotonic: bool = True) -> bytes:
    samples = [
        (time, start + offset)
        for time in (1500, 3000)
        for start in (_FIRST, _SECOND, _COPY)
        for offset in (1, 10, 70)
    ]
    made_up_recording.write(Path("seed"), "jit-7.dump", samples, others=others, monotonic=monotonic)
    return Path("seed").read_bytes()


def inject_seeds() -> Iterator[bytes]:
    code, cfi = dumps.body()
    reused = dumps.function("old", _FIRST, 1) + dumps.function("new", _FIRST + 4, 2, time=2000)
    wrong = dumps.unwinding(*dumps.tables(len(code) + 24, cfi[:5]))
    rows = [(64, 1), (74, 2), (79, 3)]
    faulty = dumps.lines(_FIRST, rows) + wrong + dumps.load("wrong", _FIRST, code, 1, pid=8)
    faulty += dumps.unwinding(dumps.EMPTY_HEADER) + dumps.load("bare", _SECOND, code, 2)
    plain = _recording(made_up_recording.mapping("//anon", _FIRST, 0x4000, time=1200))
    for dump in (*jitdump_seeds(), dumps.header() + reused, dumps.header() + faulty):
        yield plain + _SEPARATOR + dump

    for piped in made_up_recording.as_pipes(Path("seed")):
        yield piped + _SEPARATOR + dumps.header() + reused

    copied = _recording(
        made_up_recording.mapping("/libv8.so", _FIRST, 0x8000),
        made_up_recording.mapping("/libv8.so", _COPY, 0x1000, time=2),
        struct.pack("<IHH4IQ2IQ", _FORK, 0, 48, 8, dumps.PID, 8, dumps.PID, 900, 8, 8, 900),
    )
    yield copied + _SEPARATOR + dumps.header() + faulty
    cycles = struct.pack("<IHH3Q", _TIME_CONVERSION, 0, 32, 1, 2, 0)
    yield _recording(cycles, monotonic=False) + _SEPARATOR + dumps.header(flags=1) + reused
