"""Routes and labels from made-up paths and records."""

import json
import random
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, RAW_SAMPLE
from truestack.model.frames import PROGRAM, SHORT_WAITS
from truestack.model.metrics import ROUTE, UNSURE, Metric
from truestack.model.profile import Process, Run
from truestack.pipeline.hooks import contexts, vocabulary
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.paths import Paths
from truestack.pipeline.hooks.ring import RECORD, Kind, Records
from truestack.pipeline.hooks.routes import Routes

TID, MS = 7, 1_000_000
A, B = 10, 18
OF_A, OF_B = {ROUTE: "GET /a"}, {ROUTE: "GET /b"}


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/", "/"),
        ("/users/42/", "/users/:id"),
        ("/v2/oauth2/token", "/v2/oauth2/token"),
        ("/orders/3f2504e0-4f89-11d3-9a0c-0305e82c3301/items", "/orders/:id/items"),
        ("/days/2031-04-05", "/days/:id"),
        ("/mail/ann%40example.org", "/mail/:id"),
        ("/reset/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/reset/:id"),
        ("/cart;session=secret/pay?card=secret", "/cart/pay"),
        ("http://ann:secret@example.org/a", "/a"),
        ("/a/b/c/d/e/f/g/h/i/j", "/a/b/c/d/e/f/g/h/…"),
    ],
)
def test_ids_are_collapsed(path, route):
    assert Paths().route(f"GET {path}") == f"GET {route}"


def test_many_words_in_one_place_are_taken_for_names():
    paths, letters = Paths(), "ghijklmnopqrstuvwxyz"
    names = [one + other for one in letters for other in letters]
    routes = [paths.route(f"GET /users/{name}/posts") for name in names]
    assert len(set(routes)) <= 25
    assert routes[-1] == "GET /users/*/posts"
    assert paths.route(f"GET /users/{names[0]}/posts") == routes[0]


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gives_few_routes_and_labels(seed):
    chance, words = random.Random(seed), vocabulary.Vocabulary()
    pieces = [*"//////abcxyz01;@%.:é\n ", "\ud800", "http://"]
    routes, pairs = set(), set()
    for _ in range(5000):
        text = "".join(chance.choices(pieces, k=chance.randrange(20)))
        routes.add(words.path(f"GET /{text}?secret".encode(errors="surrogatepass")))
        given = json.dumps({text[:2]: text, UNSURE: "no"}).encode()
        pairs.update(words.labels(given[: chance.choice([None, None, 9])]))
    assert len(routes) == vocabulary.MOST_PATHS + 1
    assert not any("secret" in route for route in routes)
    keys = {key for key, _ in pairs}
    assert len(keys) == vocabulary.MOST_KEYS
    assert UNSURE not in keys
    assert "".join(key + value for key, value in pairs).encode()
    assert words.pattern(b"GET /late/:id") == "GET /late/:id"


def slots(kind, context, time, text="", wide=0):
    data = text.encode()
    head = np.array([(kind, len(data), context, 0, 0, wide, time)], RECORD).tobytes()
    return head + b"".join(b"\0\0" + data[at : at + 30].ljust(30) for at in range(0, len(data), 30))


class Replayed:
    def __init__(self):
        record = SimpleNamespace(process=Process(TID, "node", None), thread_names={})
        self.isolate = Isolate(SimpleNamespace(record=record), TID)
        self.routes = Routes(self.isolate, contexts.Contexts(vocabulary.Vocabulary()))
        self.read([slots(Kind.BEGAN, A, 1, "GET /a"), slots(Kind.BEGAN, B, 2, "GET /b")], [], 3)

    def read(self, records, sample_times, until, **header):
        samples = np.zeros(len(sample_times), RAW_SAMPLE)
        samples["time"], samples["tid"] = sample_times, TID
        found = Records(np.frombuffer(b"".join(records), RECORD), **header)
        self.routes.take(Reading(found, samples, until))

    def labels_at(self, times, blocked_for=0, frame=PROGRAM):
        builder = ProfileBuilder(Run(sampler="perf"))
        thread = Window(builder, 0).thread(*self.isolate)
        metric = Metric.BLOCKED if blocked_for else Metric.CPU
        for time in times:
            builder.add_sample(
                time, blocked_for or MS, thread, builder.stack([frame]), metric=metric
            )
        self.routes.amend(Window(builder, min(times)))
        profile = builder.build(0).showing(metric)
        return [dict(profile.label_sets[each]) for each in profile.samples["labels"]]


def entered(context, time, left=0):
    return slots(Kind.ENTERED, context, time, wide=left)


def test_a_sample_between_contexts_has_neither():
    replayed, times = Replayed(), [500, 1500, 2500, 3500, 4500]
    replayed.read([entered(A, 1000), entered(B, 3000, left=2000)], times, MS, context_left=4000)
    assert replayed.labels_at(times) == [{}, OF_A, {}, OF_B, {}]


def test_a_sample_may_come_batches_before_its_context_ends():
    replayed = Replayed()
    replayed.read([entered(A, 1000)], [1500], 1600)
    replayed.read([], [], 1700)
    replayed.read([entered(B, 3000, left=2000), entered(A, 5000, left=4000)], [], 2500)
    replayed.read([], [3500], 9000)
    assert replayed.labels_at([1500, 3500]) == [OF_A, OF_B]


def test_a_context_ends_where_records_were_lost():
    replayed, times = Replayed(), [1500, 2500, 6500, 8500]
    replayed.read([entered(A, 1000)], times[:2], 3000, open_gap=2000)
    assert replayed.labels_at(times[:2]) == [OF_A, {}]
    replayed.read([slots(Kind.GAP, 0, 2000)], times[2:3], 7000)
    replayed.read([entered(B, 8000, left=7500)], times[3:], 9000)
    assert replayed.labels_at(times[2:]) == [{}, OF_B]


def test_only_one_wait_within_one_context_is_labelled():
    replayed = Replayed()
    replayed.read([entered(A, MS), entered(B, 30 * MS, left=30 * MS)], [], 99 * MS)
    assert replayed.labels_at([5 * MS, 20 * MS, 35 * MS], 20 * MS) == [OF_A, {}, OF_B]
    assert replayed.labels_at([5 * MS], MS, SHORT_WAITS) == [{}]


def test_work_after_the_response_is_doubted():
    replayed, times = Replayed(), [1500, 2500]
    replayed.read([entered(A, 1000), slots(Kind.ANSWERED, A, 2000)], times, MS)
    assert replayed.labels_at(times) == [OF_A, {**OF_A, UNSURE: contexts.AFTER_RESPONSE}]


def test_memory_does_not_grow_with_requests(monkeypatch):
    monkeypatch.setattr(contexts, "_GENERATION", 500)
    replayed, sizes = Replayed(), []
    tracemalloc.start()
    for batch in range(12):
        records = []
        for number in range(batch * 1000, (batch + 1) * 1000):
            context, time = 26 + 8 * number, 1000 * (number + 1)
            records += [slots(Kind.BEGAN, context, time, f"GET /a/{number}")]
            records += [
                entered(context, time, left=time - 5),
                slots(Kind.ANSWERED, context, time + 9),
            ]
        replayed.read(records, [time], time + 10)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[5] < sizes[1] - sizes[0]


@pytest.mark.parametrize("seed", range(20))
def test_any_records_are_survived(seed):
    chance, replayed = np.random.default_rng(seed), Replayed()
    records = np.frombuffer(chance.bytes(300 * RECORD.itemsize), RECORD).copy()
    records["kind"] = chance.integers(0, Kind.POOL_JOB, len(records))
    for field, limit in (("a", 30), ("b", 30), ("payload_size", 50), ("wide", MS), ("time", MS)):
        records[field][::2] %= limit
    times = np.sort(chance.integers(0, MS, 50)).tolist()
    replayed.read([records.tobytes()], times, END_OF_TIME)
    assert len(replayed.labels_at(times)) == len(times)
