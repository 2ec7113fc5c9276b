"""Files as people really hand them over."""

import bz2
import gzip
import importlib
import json
import lzma
import random
import sys
import tempfile

import pytest

from tests.importing.test_cpuprofile import document
from tests.importing.test_perf_script import TEXT
from tests.support.command import truestack
from tests.support.imports import folded, imported
from truestack import store
from truestack.errors import FormatError
from truestack.formats import input as inputs
from truestack.pipeline.importing.load import load

zstd = importlib.import_module(
    "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
)

FOLDED = "main;größe 😀 2\nmain;b 3\n"
V8_LOG = """\
v8-version,11,3,244,8,-node.33,0
code-creation,JS,10,5,0x1000,64,hot /app/a.js:1:13,0x9000,~
tick,0x1010,1000,0,0x0,0
tick,0x1011,2000,0,0x0,0
profiler,end
"""
TEXTS = {"folded": FOLDED, "cpuprofile": document(), "perf script": TEXT, "V8 log": V8_LOG}
VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n{text}\n\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "twice": lambda text: gzip.compress(lzma.compress(text.encode("utf-16"))),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", TEXTS)
def test_a_variant_reads_as_the_clean_file(tmp_path, kind, variant):
    clean = imported(tmp_path, TEXTS[kind])
    profile = imported(tmp_path, VARIANTS[variant](TEXTS[kind]))
    assert len(clean.samples) >= 2
    assert (profile.frames, profile.run) == (clean.frames, clean.run)
    assert profile.samples.tolist() == clean.samples.tolist()


def test_a_v8_log_whose_scripts_are_nowhere_gives_a_full_report(tmp_path):
    scripts = ["/gone/a.js", "node:fs", "evalmachine.<anonymous>", "lib/relative.js"]
    (tmp_path / "log").write_text(
        "".join(
            f"code-creation,JS,10,5,0x{n}000,64,hot{n} {script}:1:13,0x9{n}00,~\n"
            f"tick,0x{n}010,{n}000,0,0x0,0\n"
            for n, script in enumerate(scripts, 1)
        )
    )
    report = json.loads(truestack("report", "--json", tmp_path / "log").stdout)
    assert {each["file"] for each in report["functions"] if each["self"]} == set(scripts)


def test_a_cut_archive_gives_its_whole_lines(tmp_path):
    packed = gzip.compress("".join(f"main;f{n} 1\n" for n in range(50_000)).encode())
    profile = imported(tmp_path, packed[: len(packed) // 2])
    assert 20_000 < len(profile.samples) < 30_000
    assert len(profile.run.warnings) == 1
    assert "cut short" in profile.run.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b" \n\n", "it is empty"),
        (b"\x1f\x8b\x08" + bytes(9), "compressed data is damaged"),
        (random.Random(1).randbytes(5000), "not a truestack profile"),
        (b"Dear reader,\nthis is chapter 1\nof 12\n", "not a truestack profile"),
        (b"time,value\n1.5,2\n2.5,3\n", "not a truestack profile"),
        (b'{"name": "app", "nodes": []}', "not a truestack profile"),
        (b"12:00:01 error: disk full\n12:00:02 info: retry 2\n", "not a truestack profile"),
        (b"PK\x03\x04", "archive"),
        (b'{"traceEvents": []}', "Chrome trace"),
        (b"Statistical profiling result from isolate.log", "give the isolate"),
        (b"2ELIFREP" + bytes(200), "big-endian"),
        ("PERFILE2".encode("utf-16"), "saved as text"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a;b 1")))), "3 times over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(FormatError, match=f"cannot read .*input: .*{message}"):
        imported(tmp_path, content)


def test_a_file_that_unpacks_without_end_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(FormatError, match="over 500 times its size"):
        imported(tmp_path, zstd.compress(b"a;b 1\n" * 2**20) * 1000)
    assert not list(scratch.iterdir())


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_LINE_CHARACTERS", 1 << 20)
    with pytest.raises(FormatError, match="a line exceeds the limit"):
        imported(tmp_path, FOLDED * 10 + "a" * (3 << 20))


def test_a_saved_profile_may_be_compressed_and_joined_with_others(tmp_path):
    store.save(imported(tmp_path, FOLDED), tmp_path / "saved")
    (tmp_path / "saved.gz").write_bytes(gzip.compress((tmp_path / "saved").read_bytes()))
    assert folded(load([tmp_path / "saved.gz", tmp_path / "input"]))["main;b"] == 6


def test_import_reads_standard_input_and_keeps_the_last_profile(tmp_path):
    truestack("import", "-", input="a;b 1\n", cwd=tmp_path)
    result = truestack("import", "/dev/stdin", input=FOLDED, cwd=tmp_path)
    assert (result.stdout, "5 samples" in result.stderr) == ("", True)
    assert folded(store.load(tmp_path / "profile.truestack.old")) == {"a;b": 1}
    assert folded(store.load(tmp_path / "profile.truestack"))["main;b"] == 3


def test_a_failed_import_changes_nothing(tmp_path):
    (tmp_path / "profile.truestack").write_text("earlier")
    (tmp_path / "stacks").write_text(FOLDED)
    assert "No such file" in truestack("import", "stacks", "gone", status=1, cwd=tmp_path).stderr
    assert "being read" in truestack("import", ".", "-o", "stacks", status=1, cwd=tmp_path).stderr
    truestack("import", "stacks", "-o", "./stacks", status=1, cwd=tmp_path)
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"profile.truestack": "earlier", "stacks": FOLDED}
