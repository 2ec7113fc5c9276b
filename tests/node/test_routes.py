"""Samples carry the route that they served. A function's name tells the truth in each program."""

import functools
import json
import signal
import subprocess
import time
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support import machine
from tests.support.command import truestack
from tests.support.machine import NODE_MAJORS
from tests.support.recording import ENOUGH, NODE_PROGRAMS, line_of, record
from truestack import store
from truestack.model.frames import Owner
from truestack.model.metrics import ROUTE, UNSURE, Metric, label_set
from truestack.pipeline.hooks.contexts import IN_QUEUE
from truestack.pipeline.hooks.pool_work import QUEUED
from truestack.pipeline.record import Windowing, recording

PROGRAMS = NODE_PROGRAMS / "routes"
A_AND_B = {"forA": "GET /a/:id", "forB": "GET /b/:id"}
PATTERNS = {
    "forUser": "GET /users/:id",
    "forOrder": "POST /shop/orders",
    "forRepo": "GET /api/orgs/:org/repos/:repo",
    "forFailure": "GET /api/orgs/:org/fails",
}
PACKAGES = {"express5": "express", "nest": "@nestjs/core"}
NEWEST = NODE_MAJORS[-1]
# ptrace takes at most one sample at each of the scheduler's ticks.
LONGER = {"perf": 1, "ptrace": 3}

oldest_and_newest = pytest.mark.parametrize("major", [NODE_MAJORS[0], NEWEST])
every_node_and_ptrace = pytest.mark.parametrize(
    ("major", "sampler"), [*((major, "perf") for major in NODE_MAJORS), (NEWEST, "ptrace")]
)


class Row(NamedTuple):
    frames: list
    labels: dict
    value: int
    time_ns: int
    request: int

    def has(self, name):
        return any(name in frame.function.name for frame in self.frames)


def run(folder, major, script, *arguments, options=(), status=0):
    command = [machine.node(major), PROGRAMS / script, *arguments]
    recorded = record(folder, *command, options=["--async", *options], status=status)
    return store.load(recorded.path), recorded


def rows_of(profile, metric=Metric.CPU):
    samples = profile.all_samples[profile.all_samples["metric"] == metric]
    stack = functools.cache(profile.stack)
    fields = samples[["stack", "labels", "weight_ns", "time_ns", "request"]].tolist()
    return [Row(stack(node), dict(profile.label_sets[x]), *rest) for node, x, *rest in fields]


def assert_labels(rows, name, wanted, at_least=0.99):
    found = [row.labels for row in rows if row.has(name)]
    assert len(found) >= ENOUGH, f"{name} is in {len(found)} samples"
    assert found.count(wanted) >= at_least * len(found), Counter(map(str, found))


def assert_routes(rows, routes):
    for name, route in routes.items():
        assert_labels(rows, name, {ROUTE: route})


def request_counts(*profiles):
    counts = Counter()
    for profile in profiles:
        for labels, count in profile.requests[["labels", "count"]].tolist():
            counts[dict(profile.label_sets[labels])[ROUTE]] += count
    return counts


@every_node_and_ptrace
def test_interleaved_requests_in_promise_code(tmp_path, major, sampler):
    machine.require_sampler(sampler)
    rounds, options = 40 * LONGER[sampler], ["--sampler", sampler, "-F", 999]
    profile, _ = run(tmp_path, major, "plain.js", "promises", rounds, options=options)
    rows = rows_of(profile)
    assert_routes(rows, A_AND_B)
    assert request_counts(profile) == dict.fromkeys(A_AND_B.values(), rounds)
    requests = {each["id"]: each for each in profile.requests}
    for row in rows:
        if row.has("forA") and row.labels:
            request = requests[row.request]
            assert dict(profile.label_sets[request["labels"]]) == row.labels
            assert 0 <= row.time_ns - request["time_ns"] <= request["span_ns"]


@pytest.mark.parametrize(
    ("framework", "major"),
    [("express4", 20), ("express5", NEWEST), ("fastify", 22), ("nest", 24)],
    ids=["express4", "express5", "fastify", "nest"],
)
def test_frameworks_give_their_patterns(tmp_path, framework, major):
    machine.npm_package(PACKAGES.get(framework, framework))
    profile, _ = run(tmp_path, major, "frameworks.js", framework, 25)
    assert_routes(rows_of(profile), PATTERNS)
    counts = dict.fromkeys([*PATTERNS.values(), "GET /nowhere/:id"], 25)
    assert request_counts(profile) == {**counts, PATTERNS["forRepo"]: 50}
    # The program's text has these only in halves.
    everything = repr([profile.label_sets, profile.sources, profile.run, profile.frames])
    assert "hidden-query" not in everything
    assert "hidden-header" not in everything


@pytest.mark.parametrize(
    ("scene", "major"),
    [
        ("worker", 20),
        ("worker", NEWEST),
        ("ownStorage", 20),
        ("ownStorage", NEWEST),
        ("http2", NEWEST),
        ("boundQueue", 22),
    ],
)
def test_other_ways_to_serve(tmp_path, scene, major):
    assert_routes(rows_of(run(tmp_path, major, "plain.js", scene)[0]), A_AND_B)


@oldest_and_newest
def test_a_wrong_label_from_a_shared_queue_is_marked(tmp_path, major):
    rows = rows_of(run(tmp_path, major, "plain.js", "sharedQueue")[0])
    wrong = [
        row
        for name, route in A_AND_B.items()
        for row in rows
        if row.has(name) and row.labels.get(ROUTE, route) != route
    ]
    assert len(wrong) >= ENOUGH
    assert all(UNSURE in row.labels for row in wrong)


@oldest_and_newest
def test_queues_of_promises_are_marked_and_pools_are_not(tmp_path, major):
    for package in "p-limit", "pg":
        machine.npm_package(package)
    rows = rows_of(run(tmp_path, major, "queues.js", options=["-F", 999])[0])
    for kind in "drained", "forwarded", "adopted", "batched", "limited":
        wrong = [
            row.labels
            for side, other in ("ab", "ba")
            for row in rows
            if row.has(f"{kind}_{side}") and row.labels.get(ROUTE) == f"GET /{kind}/{other}"
        ]
        assert len(wrong) >= ENOUGH, kind
        assert {labels.get(UNSURE) for labels in wrong} == {IN_QUEUE}, kind
    for side in "ab":
        assert_labels(rows, f"afterwards_{side}", {ROUTE: f"GET /drained/{side}"})
        for kind in "bound", "chained", "pooled":
            assert_labels(rows, f"{kind}_{side}", {ROUTE: f"GET /{kind}/{side}"})


@pytest.mark.parametrize(
    ("framework", "wanted"),
    [
        ("express4", {"/myApi": 2, r"/^\/t\/[^/]+/": 2, "/two/:name": 1}),
        ("express5", {"/myApi": 2, r"/^\/t\/[^/]+/": 2, "/two/:name": 1}),
        ("earlyExpress5", {"/myapi": 2, "/(regexp)": 2, "/two/:name": 1}),
    ],
)
def test_a_mount_is_named_in_the_programs_words(tmp_path, framework, wanted):
    machine.npm_package("express4" if framework == "express4" else "express")
    profile, _ = run(tmp_path, NEWEST, "patterns.js", framework)
    routes = {f"GET {mount.removesuffix('/')}/x/:id": n for mount, n in wanted.items()}
    assert request_counts(profile) == routes


def test_fastify_names_a_request_that_never_reaches_its_handler(tmp_path):
    machine.npm_package("fastify")
    profile, _ = run(tmp_path, NEWEST, "patterns.js", "fastify")
    routes = ["GET /users/:name", "POST /small/:key", "GET /nowhere/:id"]
    assert request_counts(profile) == dict.fromkeys(routes, 1)


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_waits_have_routes(tmp_path, sampler):
    machine.require_sampler(sampler)
    profile, recorded = run(tmp_path, NEWEST, "plain.js", "waits", options=["--sampler", sampler])
    spent = json.loads(recorded.result.stdout)
    blocked = [row for row in rows_of(profile, Metric.BLOCKED) if row.has("blocks")]
    assert sum(row.value for row in blocked) / 1e6 > spent["blocked"] / 2
    assert {row.labels.get(ROUTE) for row in blocked if row.value > 30e6} == {A_AND_B["forA"]}
    awaited = [row for row in rows_of(profile, Metric.AWAITED) if row.has("timed")]
    labelled = [row.value for row in awaited if row.labels == {ROUTE: A_AND_B["forB"]}]
    assert spent["least"] <= sum(labelled) / 1e6 <= spent["most"]
    assert all(row.request for row in awaited if row.value > 30e6)


@oldest_and_newest
def test_a_program_sets_labels_of_its_own(tmp_path, major):
    profile, _ = run(tmp_path, major, "plain.js", "labels")
    rows = rows_of(profile)
    of_a, of_b = {ROUTE: "GET /a/:id", "tenant": "<a>"}, {ROUTE: "mine", "tenant": "2"}
    assert_labels(rows, "forA", of_a)
    assert_labels(rows, "forB", of_b)
    assert_labels(rows, "forJob", {"job": "nightly"})
    for labels in of_a, of_b:
        of_route = [row for row in rows if row.labels.get(ROUTE) == labels[ROUTE]]
        assert_labels(of_route, "forC", {**labels, "step": "c"})
    assert request_counts(profile) == {"GET /a/:id": 30, "mine": 30}
    listed = {profile.label_sets[each] for each in profile.requests["labels"]}
    assert listed == {label_set(of_a), label_set(of_b)}


def test_fast_requests_are_summed_and_slow_ones_can_be_opened(tmp_path):
    profile, recorded = run(tmp_path, NEWEST, "plain.js", "many")
    assert request_counts(profile) == {"GET /a/:id": 5000}
    requests, rows = profile.requests, rows_of(profile)
    assert len(requests) < 2500
    assert any(frame.function.owner is Owner.PROFILER and frame.tier for frame in profile.frames)
    assert not any(deopt.function.owner is Owner.PROFILER for deopt in profile.deopts)
    ids = set(requests["id"].tolist())
    assert len(ids - {0}) == (requests["id"] > 0).sum()
    assert {row.request for row in rows} <= ids
    slow = sorted({row.request for row in rows if row.has("forA")})
    for number, timed in zip(slow, json.loads(recorded.result.stdout), strict=True):
        (span,) = requests["span_ns"][requests["id"] == number]
        assert timed["least"] <= span / 1e6 <= timed["most"]


def test_requests_that_get_no_answer_are_listed(tmp_path):
    profile, recorded = run(tmp_path, NEWEST, "plain.js", "unanswered", status=-signal.SIGKILL)
    left, killed = profile.requests
    assert request_counts(profile) == {"GET /a": 1, "GET /b": 1}
    assert killed["span_ns"] >= 600e6
    assert left["time_ns"] + left["span_ns"] < killed["time_ns"] + 500e6
    assert_labels(rows_of(profile), "forB", {ROUTE: "GET /b"})
    assert profile.requests["is_open"].tolist() == [False, True]
    assert "async-requests-open" in {note.code for note in profile.run.notes}
    lines = recorded.output("report", "--by", "route").splitlines()
    (marked,) = [line for line in lines if "still open, and its pending" in line]
    assert "GET /b" in marked
    assert not any("GET" in line and "(profiler)" in line for line in lines)


def test_windows_have_their_routes_and_count_each_request_once():
    windows = []
    command = [machine.node(NEWEST), str(PROGRAMS / "plain.js"), "promises", "100"]
    with recording(command, async_=True, windowing=Windowing(0.05, windows.append)) as (last, wait):
        assert wait() == 0
    assert len(windows) > 1
    assert_routes([row for window in [*windows, last] for row in rows_of(window)], A_AND_B)
    assert request_counts(*windows, last) == dict.fromkeys(A_AND_B.values(), 100)


@every_node_and_ptrace
def test_pool_work_hangs_under_the_code_that_queued_it(tmp_path, major, sampler):
    machine.require_sampler(sampler)
    options = ["--sampler", sampler, "-F", 999]
    profile, _ = run(tmp_path, major, "pool.js", 1200 * LONGER[sampler], options=options)
    script = PROGRAMS / "pool.js"
    in_pool = [
        row
        for row in rows_of(profile)
        if not row.has("node::SpinEventLoop") and not row.has("node::Start")
    ]
    for native, route, lines in [
        ("sha1_block", "/sha1", ["queues sha1"]),
        ("sha512_block", "/sha512", ["awaits sha512", "queues sha512"]),
        ("deflate", "/gzip", ["queues gzip"]),
        ("uv__fs_work", "/file", ["queues reads"]),
    ]:
        assert_labels(in_pool, native, {ROUTE: f"GET {route}"})
        wanted = {line_of(script, "await handlers"), *(line_of(script, each) for each in lines)}
        seen = []
        for row in in_pool:
            if row.has(native) and QUEUED in row.frames:
                own = [frame for frame in row.frames if frame.function.file == str(script)]
                assert all(frame.awaits for frame in own)
                seen.append({frame.line for frame in own})
        assert all(each in (wanted, set()) for each in seen), seen
        assert seen.count(wanted) >= 0.8 * len(seen) > 0


def test_jobs_beyond_the_budget_for_callers_keep_their_labels(tmp_path):
    rows = rows_of(run(tmp_path, NEWEST, "plain.js", "burst")[0])
    hashing = [row for row in rows if row.has("PBKDF2Traits::DeriveBits")]
    assert_labels(hashing, "(async callers not seen)", {"of": "burst"})
    assert all(row.has("(async callers not seen)") != row.has("queueAll") for row in hashing)


def test_an_addons_work_is_tied_too(tmp_path):
    addon = tmp_path / "spin.node"
    subprocess.run(
        [machine.program("cc"), "-shared", "-fPIC", "-std=gnu11", "-o", addon, PROGRAMS / "spin.c"],
        check=True,
    )
    profile, _ = run(tmp_path, NEWEST, "addon.js", addon)
    rows = rows_of(profile)
    for name in ("left", "right"):
        assert_labels(rows, f"spin_{name}", {"side": name})
        assert all(row.has(f"{name}Caller") for row in rows if row.has(f"spin_{name}"))


def test_lost_records_cost_labels_and_make_none_wrong(tmp_path):
    windows = []

    def take_slowly(window):
        windows.append(window)
        (tmp_path / "held").touch()
        while not (tmp_path / "done").exists():
            time.sleep(0.05)

    command = [machine.node(NEWEST), str(PROGRAMS / "plain.js"), "flood", str(tmp_path)]
    with recording(command, async_=True, rate_hz=200, windowing=Windowing(0.3, take_slowly)) as (
        last,
        wait,
    ):
        assert wait() == 0
    windows.append(last)
    assert "async-records-lost" in {each.code for x in windows for each in x.run.warnings}
    rows = [row for window in windows for row in rows_of(window)]
    for name in ("forA", "forB"):
        assert {row.labels.get("of") for row in rows if row.has(name)} == {name, None}


def test_a_recording_without_node_says_so(tmp_path):
    recorded = record(tmp_path, "true", options=["--async"])
    assert recorded.warnings("started in no process")
    assert store.load(recorded.path).run.hooked_metrics == []


def test_a_run_that_awaits_nothing_is_known_to_be_measured(tmp_path):
    recorded = record(tmp_path, machine.node(), "-e", "0", options=["--async"])
    truestack("diff", recorded.path, recorded.path, "--metric", "awaited", "--fail-above", 10)


@pytest.mark.parametrize("command", ["record", "top"])
@pytest.mark.parametrize("arguments", [["-p", 1 << 23], ["--passive", "--", "true"]])
def test_hooks_need_a_command_that_may_be_changed(command, arguments):
    assert "--async puts hooks" in truestack(command, "--async", *arguments, status=125).stderr
