"""Recordings that perf makes here, against what `perf script` reads from them."""

import functools
import gzip
import os
import random
import re
import shutil
import struct
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.command import truestack
from tests.support.imports import folded, frames, imported
from tests.support.stock_perf import roomy_buffer
from truestack.errors import FormatError
from truestack.formats import perf_data
from truestack.formats.perf_data import PerfData
from truestack.model.events import END_OF_TIME
from truestack.model.profile import End
from truestack.pipeline.importing.load import load

PROGRAM = """
#include <pthread.h>
#include <stdlib.h>
#define FUNCTION __attribute__((noipa))
volatile long sink;
FUNCTION void leaf(int n) { while (n--) sink += n; }
FUNCTION int compare(const void *a, const void *b) { leaf(300); return *(int *)a - *(int *)b; }
FUNCTION void sort(void) { int items[500]; for (int i = 0; i < 500; i++) items[i] = rand() % 999;
  qsort(items, 500, sizeof(int), compare); sink++; }
FUNCTION void recurse(int depth) { if (depth) recurse(depth - 1); else leaf(1000000); sink++; }
FUNCTION void *work(void *unused) { struct timespec used = {0};
  for (int i = 0; !used.tv_sec && used.tv_nsec < 1e8; i++)
    sort(), recurse(i % 9), clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return 0; }
int main(void) { pthread_t other; pthread_create(&other, 0, work, 0);
  work(0); pthread_join(other, 0); }
"""
OWN = {"leaf", "compare", "sort", "recurse", "work", "main"}
STACK_COPIES = ("--call-graph", "dwarf,16384")


def perf(*arguments, **options):
    command = [machine.program("perf"), *arguments]
    return subprocess.run(command, capture_output=True, check=False, **options)


@functools.cache
def why_perf_cannot_sample(events):
    """Asked of a trivial command, so that no failure of a test's own recording becomes a skip."""
    result = perf("record", "-N", "-e", events, "-o", "-", "true")
    return result.stderr[:200] if result.returncode else None


def record(output, *arguments, events="cpu-clock:u", **options):
    if refusal := why_perf_cannot_sample(events):
        pytest.skip(f"perf cannot sample {events} here: {refusal}")
    result = perf("record", "-N", "-F", "999", "-e", events, "-o", output, *arguments, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout if output == "-" else output


def script(recording, *arguments):
    return perf("script", "-i", recording, *arguments).stdout.decode()


def sample_count(recording):
    return len(script(recording, "-F", "tid", "-G").splitlines())


def build(folder, *flags):
    command = [
        machine.program("gcc"),
        "-O2",
        "-g",
        "-pthread",
        "-Wl,--build-id",
        *flags,
        "-xc",
        "-",
    ]
    subprocess.run([*command, "-o", folder / "app"], input=PROGRAM.encode(), check=True)
    return folder / "app"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build(tmp_path_factory.mktemp("perf"), "-fomit-frame-pointer")


@pytest.fixture(scope="module")
def recording(app):
    """One buffer holds all of it, so nothing is lost however long perf is held up."""
    return record(app.with_name("perf.data"), *roomy_buffer(), *STACK_COPIES, "--", app)


@pytest.fixture(scope="module")
def many_rounds(app):
    """In perf's own small buffers, and for longer than perf is ever held up."""
    repeated = "sh", "-c", 'for _ in 1 2 3 4 5; do "$0"; done', app
    return record(app.with_name("rounds.data"), *STACK_COPIES, "--", *repeated)


@pytest.fixture(scope="module")
def chains(app):
    return record(app.with_name("chains.data"), "-g", app)


@pytest.fixture(scope="module")
def flat(app):
    return record(app.with_name("flat.data"), app)


def physical_stack(profile, sample):
    """perf picks other aliases in libc, so there only the binary is compared."""
    return [
        frame.function.name if frame.function.name in OWN else frame.function.module
        for frame in frames(profile, sample)
        if not frame.inlined
    ]


def test_native_stacks_agree_with_perf_wherever_its_are_whole(recording):
    profile = load([recording])
    blocks = script(recording, "--no-inline", "--ns", "-F", "time,ip,sym,dso").strip().split("\n\n")
    assert len(blocks) == len(profile.samples)
    compared = 0
    for sample, block in enumerate(blocks):
        places = re.findall(r"^\t *\w+ (.*) \((.*)\)$", block, re.M)
        if any(re.search("^(main|work)$", name) for name, _ in places):
            theirs = [name if name in OWN else binary for name, binary in places]
            theirs = [each for each in theirs if each != "[unknown]"]
            assert physical_stack(profile, sample)[::-1][: len(theirs)] == theirs
            assert profile.samples["end"][sample] == End.ROOT
            compared += 1
    assert compared > 0.9 * len(blocks)
    assert profile.run.command == [str(recording.with_name("app"))]
    assert (profile.run.events, profile.run.rate_hz) == (["cpu-clock:u"], 999)
    assert profile.run.warnings == []


@pytest.mark.parametrize(
    "fields",
    [
        [],
        ["--header", "--ns", "-F", "+pid,+misc"],
        ["--show-mmap-events", "--show-task-events"],
        ["-F", "+srcline"],
        ["-F", "+srcline,+insn,+insnlen,+srccode"],
        ["-F", "comm,pid,tid,time,ip,sym,dso"],
        ["-F", "comm,tid,period,event,ip,sym,symoff,dso"],
        ["-F", "time,period,ip,sym"],
        ["-F", "comm,tid,ip,sym,dso"],
        ["-F", "comm,ip,sym,dso"],
        ["-F", "ip,sym,dso"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("source", ["chains", "flat"])
def test_every_layout_of_perf_script_gives_the_same_leaves(request, tmp_path, source, fields):
    path = request.getfixturevalue(source)
    profile = imported(tmp_path, script(path, *fields))
    expected = Counter(script(path, "-G", "-F", "ip,sym").split()[1::2])
    leaves = Counter(frames(profile, n)[-1].function.name for n in range(len(profile.samples)))
    assert [leaves[name] for name in OWN] == [expected[name] for name in OWN]
    assert (leaves.total(), profile.run.warnings) == (sample_count(path), [])
    assert {thread.name for thread in profile.threads} <= {"app", None}
    if any("+srcline" in each for each in fields):
        assert any(frame.line == 6 for frame in profile.frames if frame.function.name == "leaf")


@pytest.mark.parametrize("chains", [[], ["-g"]], ids=["flat", "chains"])
def test_fields_around_the_place_change_nothing(app, tmp_path, chains):
    path = record(tmp_path / "perf.data", *chains, "-d", "-W", "--user-regs", "--", app)
    expected = folded(imported(tmp_path, script(path)))
    assert expected.total() == sample_count(path) > 0
    for fields in ("+addr", "+weight", "+data_src", "+uregs", "+addr,+weight,+uregs,+insn"):
        profile = imported(tmp_path, script(path, "-F", fields))
        assert (folded(profile), profile.run.warnings) == (expected, []), fields


@pytest.mark.parametrize("flags", [["-z"], ["--threads"], ["--buildid-mmap"]], ids=" ".join)
def test_ways_of_storing(app, tmp_path, flags):
    path = record(tmp_path / "perf.data", *flags, *STACK_COPIES, app)
    profile = load([path])
    assert len(profile.samples) == sample_count(path)
    assert (profile.samples["end"] == End.ROOT).mean() > 0.9


def test_pipe_mode_compressed_twice_over(app, tmp_path):
    (tmp_path / "piped").write_bytes(stream := record("-", "-z", *STACK_COPIES, app))
    profile = imported(tmp_path, gzip.compress(stream, 1))
    assert len(profile.samples) == len(
        perf("script", "-i", "-", "-GFtid", input=stream).stdout.split()
    )
    assert any(re.search("main;work;(recurse;)+leaf$", stack) for stack in folded(profile))


def test_kernel_leaves_are_named_as_perf_names_them(tmp_path):
    copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100"]
    path = record(tmp_path / "perf.data", *copy, events="cpu-clock:k")
    theirs = Counter(script(path, "-F", "ip,sym").split()[1::2])
    ours = Counter(stack.split(";")[-1] for stack in folded(load([path])).elements())
    # A few functions have several names.
    assert (ours & theirs).total() > 0.9 * theirs.total()


def test_a_perf_map_gives_a_reused_address_its_last_name_and_says_so(tmp_path):
    # Counts its argument down to zero.
    code = {"x86_64": "48ffcf75fbc3", "aarch64": "000400f1e1ffff54c0035fd6"}[os.uname().machine]
    program = f"""if True:
        import ctypes, mmap, os
        memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, prot=7)
        memory.write(bytes.fromhex("{code}"))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(200_000_000)
        print(os.getpid(), f"{{address:x}}", file=open("where", "w"), flush=True)
    """
    path = record(tmp_path / "perf.data", sys.executable, "-c", program, cwd=tmp_path)
    pid, address = (tmp_path / "where").read_text().split()
    lines = f"{address} 10 first\r\n{address} 10 second\r\n"
    (side_file := tmp_path / f"perf-{pid}.map.gz").write_bytes(
        gzip.compress(lines.encode("utf-16"))
    )
    (stranger := tmp_path / "perf-0001.map").write_text(lines)
    profile = load([path, side_file, stranger])
    leaves = {frames(profile, n)[-1] for n in range(len(profile.samples))}
    assert [(f.function.name, bool(f.unsure)) for f in leaves if f.function.kind == "jit"] == [
        ("second", True)
    ]
    assert [each for each in profile.run.warnings if "not used" in each and "0001" in each]


def test_merge_takes_side_files_and_the_ticks_of_another_process(app, tmp_path):
    path = record(tmp_path / "perf.data", app)
    (stranger := tmp_path / "perf-0001.map").write_text("7f0000000000 10 f\n")
    (log := tmp_path / "other.log").write_text("v8-version,12,4\ntick,0x10,1,0,0x0,1\n")
    truestack("merge", path, stranger, log, "-o", tmp_path / "all")
    for profile in (load([tmp_path / "all"]), load([path, stranger, log])):
        assert len(profile.samples) == sample_count(path) + 1
        assert sum("not used" in each for each in profile.run.warnings) == 1


def test_events_stay_apart(app, tmp_path):
    path = record(tmp_path / "perf.data", app, events="cpu-clock:u,page-faults/period=1/u")
    profile = load([path])
    ours = Counter(profile.run.events[event] + ":" for event in profile.samples["event"])
    assert ours == Counter(script(path, "-F", "event").split())
    assert len(ours) == 2


def test_a_file_never_finalised_gives_its_whole_records(app, tmp_path):
    # On one CPU, or the half that is kept might have another's samples and none of the mappings.
    pinned = functools.partial(os.sched_setaffinity, 0, {min(os.sched_getaffinity(0))})
    recording = record(tmp_path / "whole", *roomy_buffer(), *STACK_COPIES, app, preexec_fn=pinned)
    data = bytearray(recording.read_bytes())
    start, size = struct.unpack_from("<QQ", data, 40)
    struct.pack_into("<Q", data, 48, 0)
    kept = []
    for record_ in PerfData(recording).records():
        if (start := start + len(record_)) > size // 2:
            break
        kept.append(record_[0])
    profile = imported(tmp_path, bytes(data[: start - 1]))
    assert len(profile.samples) == kept.count(9) > 0
    assert any("work" in stack for stack in folded(profile))
    warning, *others = profile.run.warnings
    assert "never finalised" in warning
    # The build ids are lost too, and only its id can vouch for the vDSO, which a sample may hit.
    in_vdso = any(function.module == "[vdso]" for function in profile.functions)
    assert ["[vdso] (not recorded)" in each for each in others] == [True] * in_vdso


@pytest.mark.parametrize("flags", [[], ["--no-buildid"]], ids=["by build id", "by date"])
def test_a_rebuilt_binary_names_nothing(tmp_path, flags):
    path = record(tmp_path / "perf.data", "-g", *flags, build(tmp_path))
    assert "leaf" in {function.name for function in load([path]).functions}
    build(tmp_path, "-O1")
    profile = load([path])
    assert not OWN & {function.name for function in profile.functions}
    assert any(str(tmp_path / "app") in warning for warning in profile.run.warnings)


@pytest.mark.parametrize("rounds", [True, False])
def test_no_batch_holds_what_an_earlier_one_ruled_out(many_rounds, tmp_path, monkeypatch, rounds):
    monkeypatch.setattr(perf_data, "_BATCH_BYTES", 1)
    monkeypatch.setattr(perf_data, "_LONGEST_ROUND_BYTES", 2**40 if rounds else 0)
    data = many_rounds.read_bytes()
    end_of_round, no_operation = (struct.pack("<IHH", kind, 0, 8) for kind in (68, 82))
    (tmp_path / "data").write_bytes(data if rounds else data.replace(end_of_round, no_operation))
    limits = [0]
    for batch in PerfData(tmp_path / "data").batches():
        assert (batch.samples.rows["time"] >= max(limits)).all()
        limits.append(batch.complete_until)
    assert limits == sorted(limits)
    assert limits[-3] > 0
    assert limits[-1] == END_OF_TIME


@given(seed=st.integers())
def test_damage_gives_a_profile_or_a_format_error(chains, tmp_path_factory, seed):
    data, chance = bytearray(chains.read_bytes()), random.Random(seed)
    for _ in range(chance.randint(1, 8)):
        at = chance.randrange(8, chance.choice([300, 3000, len(data)]))
        data[at] = chance.choice([0, 255, chance.randrange(256)])
    try:
        profile = imported(tmp_path_factory.getbasetemp(), bytes(data[: chance.choice([-1, 4000])]))
    except FormatError:
        return
    assert folded(profile).total() == len(profile.samples)


@pytest.mark.parametrize(
    ("flags", "side_files"),
    [
        (["--perf-prof"], "jit-*.dump"),
        (["--perf-prof", "--log-code", "--log-deopt", "--log-source-position"], "*.[dl][uo]*"),
    ],
)
def test_side_files_are_found_or_taken_as_arguments(tmp_path, flags, side_files):
    (made := tmp_path / "made").mkdir()
    code = (
        "function hot() { let s = 1; for (let i = 0; i < 3e8; i++) s = s * 3 | 0; return s } hot()"
    )
    (tmp_path / "app.js").write_text(code)
    record("perf.data", "-k", "mono", "-g", machine.node(), *flags, tmp_path / "app.js", cwd=made)

    def hot_samples(*paths):
        return sum(n for stack, n in folded(load(paths)).items() if stack.endswith(";hot"))

    expected = hot_samples(made / "perf.data")
    assert expected > 10
    if side_files.startswith("jit"):
        perf("inject", "-j", "-i", "perf.data", "-o", "injected", cwd=made, env={"HOME": made})
        assert hot_samples(made / "injected") == expected
    moved = made.rename(tmp_path / "moved")
    assert hot_samples(moved / "perf.data") == expected
    alone = shutil.copy(moved / "perf.data", tmp_path / "alone.data")
    assert hot_samples(alone) == 0
    assert hot_samples(*moved.glob(side_files), alone) == expected


def test_the_flags_that_node_lacked_are_named(tmp_path):
    code = "function hot() { let s = 1; for (let i = 0; i < 1e8; i++) s = s * 3 | 0 } hot()"
    record("perf.data", "-g", machine.node(), "--log-code", "-e", code, cwd=tmp_path)
    notes = " ".join(load([tmp_path / "perf.data"]).run.notes)
    assert "--interpreted-frames-native-stack" in notes
    assert "add --perf-prof" in notes
