"""`truestack watch` as a user runs it. pyarrow reads what it wrote."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

from tests.support import machine
from tests.support.capturing import eventually, is_running, is_traced, running
from tests.support.command import TRUESTACK, truestack
from tests.support.object_store import point_at
from tests.support.receivers import receiver
from truestack import store
from truestack.fleet.places import open_place
from truestack.fleet.watching.origins import origin_of

PATIENCE_S = 120
QUICKLY = ("--every", "0.3", "-F", "200")

# Each line that it reads starts a worker, which the next line ends.
SERVER = """
const { fork } = require('node:child_process');
const lines = require('node:readline').createInterface({ input: process.stdin });
function spin() { let s = 0; for (let i = 0; i < 1e6; i++) s = (s * 31 + i) % 1009; return s; }
function serve() { spin(); setTimeout(serve, 5); }
if (process.send) {
  lines.close();
  process.on('disconnect', () => process.exit());
  serve();
} else {
  let worker;
  lines.on('line', () => {
    worker?.kill();
    worker = fork(__filename, { stdio: ['ignore', 1, 2, 'ipc'] });
    console.log(worker.pid);
  });
  lines.on('close', () => process.exit(7));
  process.on('SIGHUP', () => console.log('reloaded'));
}
"""
SPIN = [sys.executable, "-c", "while True: pass"]


def windows(place):
    """As rows, in the order of their ends. A file that is not whole fails here."""
    place = open_place(place)
    keys = [each.key for each in place.list("truestack-v1/windows")]
    keys.sort(key=lambda key: key.rpartition("/")[2].split("-")[1])
    with place.as_files(keys) as paths:
        return [pq.ParquetFile(path).read().to_pylist()[0] for path in paths if path]


def window_count(place):
    return len(list(open_place(place).list("truestack-v1/windows")))


def await_windows(place, count):
    eventually(lambda: window_count(place) >= count, PATIENCE_S)


def cpu_samples(window):
    """Each one's date, pid, tid, value and the names on its stack."""
    for sample in (each for each in window["samples"] if each["metric"] == "cpu"):
        thread = window["threads"][sample["thread"] - 1]
        pid = window["processes"][thread["process"] - 1]["pid"]
        names = [window["frames"][at - 1]["name"] for at in window["stacks"][sample["stack"] - 1]]
        yield window["start_ns"] + sample["offset_ns"], pid, thread["tid"], sample["value"], names


def pids_that_served(place):
    samples = (sample for window in windows(place) for sample in cpu_samples(window))
    return {pid for _, pid, _, _, names in samples if "serve" in names}


def has_no_gap(rows):
    """Dates are to the microsecond. A window starts early if samples were waiting at the cut."""
    return all(b["start_ns"] <= a["end_ns"] + 2000 for a, b in pairwise(rows))


def start_worker(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline())


@pytest.fixture
def server(tmp_path):
    (tmp_path / "shop.js").write_text(SERVER)
    return [machine.node(), tmp_path / "shop.js"]


@contextmanager
def watching(*arguments, **options):
    with running(*TRUESTACK, "watch", *QUICKLY, *arguments, **options) as watcher:
        yield watcher


def stopped(watcher):
    watcher.terminate()
    said = watcher.communicate(timeout=PATIENCE_S)[1]
    assert watcher.returncode == 0, said
    return said


def test_it_follows_a_command_through_restarts_of_workers_and_a_reload(server, tmp_path):
    place, odd = tmp_path / "place", "../a b/'; --é"
    options = "--service", odd, "--version", "1.2", "--host", "web-1", "--label", f"zone={odd}"
    with watching("--to", place, *options, "--", *server) as watcher:
        workers = []
        for _ in range(2):
            workers.append(start_worker(watcher))
            eventually(lambda: workers[-1] in pids_that_served(place), PATIENCE_S)
            watcher.send_signal(signal.SIGHUP)
            assert watcher.stdout.readline() == "reloaded\n"
            # Longer than a recording lasts after that signal.
            await_windows(place, window_count(place) + (10 if len(workers) == 1 else 0))
        with open(f"/proc/{workers[-1]}/environ", "rb") as environment:
            assert b"LD_PRELOAD" not in environment.read()
        watcher.communicate(timeout=PATIENCE_S)
    assert watcher.returncode == 7

    rows = windows(place)
    origin = {"host": "web-1", "service": odd, "version": "1.2", "zone": odd}
    assert all(json.loads(each["origin"]) == origin for each in rows)
    assert has_no_gap(rows)
    assert any(each["stretches"] for each in rows)
    assert json.loads(rows[-1]["run"])["exit_status"] == 7
    assert sorted(os.listdir(tmp_path)) == ["place", "shop.js"]
    texts = [pq.ParquetFile(x).read()["text"][0].as_py() for x in place.glob("*/sources/*/*")]
    assert texts.count(SERVER) == 1


@pytest.mark.exhaustive
def test_windows_add_up_to_the_cpu_time_and_to_one_recording_with_no_sample_twice(tmp_path):
    # Both recorders see all of the program's life.
    burn = "import time\nwhile time.process_time() < 2: pass\nprint(time.process_time())"
    place, whole = tmp_path / "place", tmp_path / "whole.truestack"
    watch = [*TRUESTACK, "watch", "--to", place, "--every", "0.1", "-F", "499", "--sampler", "perf"]
    if cause := machine.refusal("perf"):
        pytest.skip(f"perf is refused: {cause}")
    program = [sys.executable, "-c", f"import os; print(os.getpid())\n{burn}"]
    result = truestack("record", "-F", "499", "-o", whole, "--passive", "--", *watch, *program)
    pid, used = result.stdout.split()

    rows = windows(place)
    samples = [sample for window in rows for sample in cpu_samples(window)]
    assert len(rows) >= 2
    # Dates are to the microsecond, and a thread's samples are 2 ms apart unless one was late.
    dated = sorted(
        (tid, date, n) for n, x in enumerate(rows) for date, _, tid, *_ in cpu_samples(x)
    )
    assert not [a for a, b in pairwise(dated) if a[2] != b[2] and abs(b[1] - a[1]) <= 2000]
    for window in rows:
        assert all(window["start_ns"] <= x[0] for x in cpu_samples(window))
    for window in rows[:-1]:
        assert all(x[0] < window["end_ns"] for x in cpu_samples(window))

    profile = store.load(whole)
    its = [
        at for at, x in enumerate(profile.threads) if profile.processes[x.process].pid == int(pid)
    ]
    recorded = sum(int(x["value"]) for x in profile.samples if x["thread"] in its)
    watched = sum(value for *_, value, _ in samples)
    assert watched == pytest.approx(recorded, rel=0.16)
    assert watched / 1e9 == pytest.approx(float(used), rel=0.16)


@pytest.mark.parametrize("sampler", ["perf", pytest.param("ptrace", marks=pytest.mark.exhaustive)])
def test_a_killed_watcher_leaves_its_program_running_and_starts_again(server, tmp_path, sampler):
    if cause := machine.refusal(sampler):
        pytest.skip(f"{sampler} is refused: {cause}")
    place = tmp_path / "place"
    with watching("--to", place, "--sampler", sampler, "--no-source", "--", *server) as first:
        worker = start_worker(first)
        eventually(lambda: worker in pids_that_served(place), PATIENCE_S)
        first.kill()
        first.wait()
        before = windows(place)
        eventually(lambda: not is_traced(worker), PATIENCE_S)
        worker = start_worker(first)

        again = "--service", "shop", "--sampler", "auto", "--no-source", "--no-waits"
        with watching("--to", place, *again, "-p", worker) as second:
            eventually(lambda: worker in pids_that_served(place), PATIENCE_S)
            stopped(second)
        assert is_running(worker)

    rows = windows(place)
    assert rows[: len(before)] == before
    assert len({each["window_id"] for each in rows}) == len(rows)
    assert len({each["watcher"] for each in rows}) == 2
    assert not rows[-1]["stretches"]
    assert os.listdir(place / "truestack-v1") == ["windows"]
    assert not list((tmp_path / os.environ["XDG_STATE_HOME"]).rglob("watcher-*"))


def spooled(folder):
    return {name.name.partition("-")[0] for name in folder.rglob("*.parcel")}


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", ["429", "slow", "down"])
def test_windows_outlast_a_failing_store_and_a_kill(fault, s3_place, s3_endpoint, tmp_path):
    spool = tmp_path / "spool"
    with running(*SPIN) as target:
        options = "--to", s3_place, "--spool", spool, "-p", target.pid
        with failing_store(fault) as endpoint, pytest.MonkeyPatch.context() as patch:
            point_at(endpoint, patch)
            with watching(*options) as first:
                eventually(lambda: len(spooled(spool)) >= 4, PATIENCE_S)
                first.kill()
                first.wait()
        # The kill may have cut the newest short.
        waited = len(spooled(spool)) - 1
        with watching(*options) as second:
            await_windows(s3_place, waited + 2)
            stopped(second)
        assert target.poll() is None
    rows = windows(s3_place)
    assert Counter(each["watcher"] for each in rows)[rows[0]["watcher"]] >= waited
    assert has_no_gap(rows[:waited])
    assert rows[0]["watcher"] != rows[-1]["watcher"]


@contextmanager
def failing_store(fault):
    if fault == "429":
        with receiver(*[(429, {}, b"")] * 1000) as server:
            yield server.url
        return
    # One that listens and never accepts, or one that is bound and refuses.
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if fault == "slow":
            silent.listen()
        yield f"http://127.0.0.1:{silent.getsockname()[1]}"


@pytest.mark.exhaustive
def test_a_full_disk_costs_windows_that_are_counted_and_does_not_touch_the_program(tmp_path):
    apart = [machine.program("unshare"), "--map-root-user", "--mount"]
    (small := tmp_path / "small").mkdir()
    if not machine.succeeds(*apart, "mount", "-t", "tmpfs", "none", small):
        pytest.skip("namespaces cannot be made here")
    script = 'mount -t tmpfs -o size=4m none "$0"; cat /dev/zero >"$0/ballast" 2>&-; exec "$@"'
    options = "--to", small / "place", "--spool", small / "spool", "--spool-size", "50K"
    echo = [sys.executable, "-uc", "import sys\nfor line in sys.stdin: print(end=line)"]
    watch = [*TRUESTACK, "watch", *QUICKLY, *options, "--", *echo]
    with running(*apart, "sh", "-c", script, small, *watch) as watcher:
        said = ""
        while "are being dropped" not in said or "No space left" not in said:
            said += (line := watcher.stderr.readline())
            assert line, said
        print("alive", file=watcher.stdin, flush=True)
        assert watcher.stdout.readline() == "alive\n"

        inside = f"/proc/{watcher.pid}/root{small}"
        os.unlink(f"{inside}/ballast")
        eventually(lambda: any(x["dropped"] for x in windows(f"{inside}/place")), PATIENCE_S)
        watcher.communicate(timeout=PATIENCE_S)
    assert watcher.returncode == 0


def test_max_size_holds_and_a_receiver_that_answers_429_does_not_hold_the_folder_up(tmp_path):
    place, most = tmp_path / "place", 150_000
    place.mkdir()
    (place / "mine.parquet").write_bytes(bytes(2 * most))
    with running(*SPIN) as target, receiver(*[(429, {}, b"")] * 1000) as server:
        options = "--to", place, "--max-size", most, "--push", f"{server.url}/ingest"
        with watching(*options, "--every", "0.1", "-p", target.pid) as watcher:
            first = eventually(lambda: min(place.glob("*/windows/*/*/*t"), default=0), PATIENCE_S)
            eventually(lambda: not first.exists(), PATIENCE_S)
            said = stopped(watcher)
    sizes = [each.stat().st_size for each in place.glob("*/**/*.parquet")]
    assert 0 < sum(sizes) <= most
    assert (place / "mine.parquet").exists()
    assert "429" in said
    assert "left in the spool" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "give --to FOLDER"),
        (["--to", "x", "--every", "0"], "no length of time"),
        (["--to", "x", "--max-age", "nan"], "no length of time"),
        (["--to", "x", "--max-age", "14"], "needs a unit, as in 14d"),
        (["--to", "x", "--label", "zone=a", "--label", "zone=b"], "gives 'zone' two values"),
        (["--to", "x", "--label", "zone"], "no KEY=VALUE"),
        (["--to", "x", "--passive", "--deopts"], "--deopts needs a command, and no --passive"),
        (["--to", "file"], "it is not a folder"),
        (["--to", "file/inner"], "Not a directory"),
    ],
)
def test_wrong_usage_is_told_before_the_program_starts(options, words, tmp_path):
    (tmp_path / "file").touch()
    result = truestack("watch", *options, "--", "touch", "ran", status=125, cwd=tmp_path)
    assert words in result.stderr
    assert os.listdir(tmp_path) == ["file"]


def test_without_the_extra_one_line_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['arro3'] = None; from truestack.cli.main import main; main()"
    command = [sys.executable, "-c", code, "watch", "--to", tmp_path, "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 125
    assert result.stderr.count("\n") == result.stderr.count("pip install 'truestack[fleet]'") == 1


def test_an_origin_comes_from_options_then_labels_then_variables_then_the_program(monkeypatch):
    def origin(*command, labels=(), **given):
        unsaid = dict.fromkeys(("host", "service", "version"))
        return origin_of(command, dict(labels), **(unsaid | given))

    monkeypatch.delenv("OTEL_SERVICE_NAME", raising=False)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=3")
    assert origin("/usr/bin/node", "--expose-gc", "dist/shop.mjs", "x.js").service == "shop"
    assert [origin(*each).service for each in (["nginx", "a.js"], ["node"], [])] == [
        "nginx",
        "node",
        "unknown",
    ]
    assert (origin("x").host, origin("x").version) == (os.uname().nodename, "3")
    labels = {"version": "4", "zone": "eu"}
    assert (origin(labels=labels).version, origin(labels=labels).labels) == ("4", {"zone": "eu"})
    assert origin(labels=labels, version="5").version == "5"
