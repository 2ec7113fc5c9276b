"""`stacks` on a Node that was started with nothing, against its own Error.stack."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import playwright
import pytest

import truestack as api
from tests.support import machine
from tests.support.capturing import eventually, running
from tests.support.command import truestack
from tests.support.stacks import main_thread, names

PROGRAM = Path(__file__).parent / "programs/stuck.js"
OFFICIAL = Path(playwright.__file__).parent / "driver" / "node"


@pytest.fixture(params=[20, 22, 24, 25, 26, pytest.param("official", marks=pytest.mark.exhaustive)])
def node(request):
    return OFFICIAL if request.param == "official" else machine.node(request.param)


@contextmanager
def stuck(node, *arguments, tellers=1):
    with running(node, PROGRAM, *arguments) as process:
        yield process.pid, [json.loads(process.stdout.readline()) for _ in range(tellers)]


def places(thread):
    return [[f["file"], f["line"]] for f in thread["frames"] if f["kind"] == "js"]


def once(pid, is_there):
    """The stacks, as soon as the program has gone from telling to being stuck."""
    return eventually(lambda: is_there(found := api.stacks(pid)["threads"]) and found)


def is_in(thread, text):
    is_telling = "tell" in names(thread, "js")
    return not is_telling and any(text in name for name in names(thread))


def assert_true(thread, told):
    assert thread["end"] == "root"
    assert places(thread)[: len(told["stack"])] == told["stack"]
    # OpenSSL's assembly keeps its caller's sp below the copy, so that caller is a guess.
    assert [f for f in thread["frames"] if f["unsure"] and "sha512_block" not in f["name"]] == []


@pytest.mark.parametrize(
    ("way", "state", "inside"),
    [
        ("spin", "running", "spin"),
        ("deep", "running", "spin"),
        ("atomics", "blocked", "FutexEmulation::Wait"),
        ("exec", "blocked", "epoll_"),
        ("hash", "running", "PBKDF2"),
        ("read", "blocked", "uv_fs_read"),
        ("readBuffer", "blocked", "uv_fs_read"),
        ("firstMatch", "running", "^(a+)+$"),
        ("laterMatch", "running", "^(a+)+$"),
    ],
)
def test_the_callers_are_those_of_error_stack(node, way, state, inside, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(pipe, "r+b", 0), stuck(node, way, pipe) as (pid, [told]):
        main = once(pid, lambda found: is_in(found[0], inside) and found[0]["state"] == state)[0]
    assert_true(main, told)


def test_a_collection_long_ago_casts_no_doubt_on_any_thread(node):
    def spinning(threads):
        return [each for each in threads if is_in(each, "spin")]

    with stuck(node, "collected", tellers=2) as (pid, _):
        threads = spinning(once(pid, lambda found: len(spinning(found)) == 2))
        heading = truestack("stacks", pid).stdout.splitlines()[0]
    assert [frame for thread in threads for frame in thread["frames"] if frame["unsure"]] == []
    assert heading.split() == ["Process", str(pid), "api"]


def test_an_event_loop_that_waits_is_idle(node):
    def has_settled(threads):
        """On its way to the loop, the main thread may be blocked for a moment."""
        return threads[0]["state"] == "idle" and all(each["state"] != "running" for each in threads)

    with stuck(node, "idle") as (pid, _):
        threads = once(pid, has_settled)
    assert places(threads[0]) == []
    assert {thread["end"] for thread in threads} == {"root"}


def test_a_worker_and_a_child_of_a_cluster(node):
    with stuck(node, "family", tellers=2) as (pid, told):
        [of_worker] = [each for each in told if each["pid"] == pid]
        [of_child] = [each for each in told if each["pid"] != pid]

        def both(threads):
            found = [t for t in threads if is_in(t, "FutexEmulation::Wait") or is_in(t, "spin")]
            return found if len(found) == 2 else None

        worker, child = both(once(pid, both))
    assert (worker["pid"], child["tid"]) == (pid, of_child["pid"])
    assert_true(worker, of_worker)
    assert_true(child, of_child)


def test_the_text_starts_with_what_javascript_is_waiting_for():
    with stuck(machine.node(), "atomics") as (pid, _):
        once(pid, lambda found: is_in(found[0], "Futex") and found[0]["state"] == "blocked")
        text = truestack("stacks", pid).stdout
        document = json.loads(truestack("stacks", pid, "--json").stdout)
    main = text.split("\n\n")[1]
    assert main.index("FutexEmulation") < main.index("│ atomics() { tell();") < main.index("outer")
    assert "uv_run" not in main
    assert "uv_run" in names(main_thread(document, pid))
    assert document["warnings"] == []
