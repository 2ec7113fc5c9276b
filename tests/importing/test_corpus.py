"""Public files of other profilers, against the answers that an independent reader gave."""

import csv
import os
import re
import subprocess
from collections import Counter

import pytest

from tests.support import machine
from truestack.errors import FormatError
from truestack.formats.perf_map import PerfMapReader
from truestack.pipeline.importing.load import load


def _rows():
    if not os.environ.get("TRUESTACK_CORPUS"):
        return []
    with open(machine.corpus() / "expected.tsv", encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t"))


def files_with(*measures):
    rows = [row for row in _rows() if row["measure"] in measures] or [{"file": "", "value": 0}]
    cases = [pytest.param(row["file"], row["value"], id=row["file"]) for row in rows]
    return pytest.mark.parametrize(("name", "value"), cases)


@files_with("samples")
def test_samples(name, value):
    profile = load([machine.corpus() / name])
    assert profile.samples["count"].sum() == int(value)
    assert profile.samples["weight_ns"].min() >= 0
    assert profile.run.notes
    assert not any("cut short" in warning for warning in profile.run.warnings)


def test_leaves_are_in_the_binaries_and_threads_that_perf_says():
    path = machine.corpus() / "perf-data/quipper.hw_and_sw-3.4.data"
    command = [machine.program("perf"), "script", "-f", "-F", "comm,ip,dso", "-i", path]
    text = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    rows = re.findall(r"^ *(.*?) +\w+ \((.*)\)$", text, re.MULTILINE)
    profile = load([path])
    ours = Counter(
        (profile.threads[thread].name, profile.stack(stack)[-1].function.module)
        for thread, stack in profile.samples[["thread", "stack"]].tolist()
    )
    in_kernel = re.compile(r"\[kernel.kallsyms\]|.*\.ko$")
    assert ours == Counter((name, in_kernel.sub("[kernel]", binary)) for name, binary in rows)


@files_with("deopts")
def test_deopts(name, value):
    profile = load([machine.corpus() / name])
    assert len(profile.deopts) == int(value)
    assert profile.run.deopts_logged == bool(profile.deopts)


@files_with("entries")
def test_perf_map_entries(name, value):
    reader = PerfMapReader()
    assert len(reader.feed((machine.corpus() / name).read_bytes()) + reader.finish()) == int(value)


@files_with("entries", "loads", "damaged")
def test_a_side_file_alone_says_what_to_do(name, value):
    with pytest.raises(FormatError, match=r"holds no samples.*truestack import perf\.data"):
        load([machine.corpus() / name])
