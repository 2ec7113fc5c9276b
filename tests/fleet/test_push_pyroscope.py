"""Our requests are read by Go's pprof, and compared with those of Pyroscope's own Node client."""

import gzip
import re
import subprocess
from dataclasses import replace

import pytest

from tests.support import machine, viewers
from tests.support.metrics import KIB, MEMORY, SELF, STARTED, USERS, add, every_metric
from tests.support.profiles import MS, Sketch, js, profile_of
from tests.support.receivers import deliver, receiver, window_of
from truestack.fleet.push import open_receiver
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.model.reasons import Reason

_CLIENT = """
const [folder, serverAddress] = process.argv.slice(1);
const Pyroscope = require(folder + '/dist/cjs/index.js').default;
Pyroscope.init({
  serverAddress, appName: 'shop', tags: { host: 'web-1', version: '1.4', region: 'eu west' },
  basicAuthUser: 'alice', basicAuthPassword: 'p@ss:w\u00f6rd', tenantID: 'team-a',
  flushIntervalMs: 200, wall: { collectCpuTime: true },
});
Pyroscope.start();
const send = fetch;
let answered = 0;
globalThis.fetch = async (...request) => {
  const reply = await send(...request);
  if (++answered >= 2 && kinds.add(new URL(request[0]).searchParams.get('sampleRate')).size > 1)
    process.exit();
  return reply;
};
const kinds = new Set();
setInterval(() => {}, 1000);
"""


def pushed(profile, **origin):
    with receiver() as server:
        deliver(open_receiver(server.url, {}), window_of(profile, **origin))
    return server.requests


def saved(request, folder):
    (path := folder / "body.pprof").write_bytes(request.body)
    return path


def sample_types(request, folder):
    raw = viewers.pprof(saved(request, folder), "-raw")
    return re.findall(r"\w+/\w+", raw.partition("Samples:\n")[2].partition("\n")[0])


def series(request):
    service, labels = re.fullmatch(r"([\w./-]+)\{([^{}]*)\}", request.query["name"]).groups()
    return service, dict(each.split("=") for each in labels.split(","))


def test_requests_are_like_those_of_pyroscopes_own_client(tmp_path):
    client = machine.npm_package("@pyroscope/nodejs")
    with receiver() as server:
        command = [machine.node_preferring(24), "-e", _CLIENT, client, server.url]
        subprocess.run(command, check=True, timeout=120, env={})
    theirs = {kind: each for each in server.requests for kind in sample_types(each, tmp_path)}
    variables = {
        "PYROSCOPE_BASIC_AUTH_USER": "alice",
        "PYROSCOPE_BASIC_AUTH_PASSWORD": "p@ss:w\u00f6rd",
        "PYROSCOPE_TENANT_ID": "team-a",
    }
    with receiver() as server:
        window = window_of(every_metric().build(), region="eu west")
        deliver(open_receiver(server.url, variables), window)
    ours = {kind: each for each in server.requests for kind in sample_types(each, tmp_path)}

    for kind in "cpu/nanoseconds", "inuse_space/bytes":
        our, their = ours[kind], theirs[kind]
        assert (our.method, our.path) == (their.method, their.path)
        for header in "content-type", "content-encoding", "authorization", "x-scope-orgid":
            assert our.headers.get(header) == their.headers.get(header)
        assert our.query["format"] == their.query["format"]
        assert series(our)[0] == series(their)[0]
        assert len(series(our)[1].items() & series(their)[1].items()) == 3
        for key in "from", "until":
            # So both count seconds.
            assert our.query[key].isdigit()
            assert len(our.query[key]) == len(their.query[key])
        assert gzip.decompress(our.body)
        assert gzip.decompress(their.body)
    assert ours["cpu/nanoseconds"].query.keys() == theirs["cpu/nanoseconds"].query.keys()


def test_each_metric_arrives_once_with_its_amounts(tmp_path):
    made = every_metric()
    made.builder.run.wall_ns = 60_000 * MS
    requests = pushed(made.build())
    assert [sample_types(each, tmp_path)[1:] for each in requests] == [
        ["cpu/nanoseconds"],
        ["blocked/nanoseconds"],
        ["awaited/nanoseconds"],
        ["alloc_space/bytes"],
        ["inuse_space/bytes"],
    ]
    for request, (metric, expected) in zip(requests, SELF.items(), strict=True):
        unit, factor = ("B", KIB) if metric in MEMORY else ("ms", 1)
        totals = viewers.pprof_totals(saved(request, tmp_path), unit=unit)
        assert {name: own / factor for name, (own, _) in totals.items()} == expected
        assert (int(request.query["from"]), int(request.query["until"])) == (STARTED, STARTED + 60)


def test_doubts_are_frames_and_labels(tmp_path):
    made = Sketch(warnings=[Reason("The log has a gap.")])
    made.run_for(7, "main", js("maybe", unsure="it may have moved"))
    made.run_for(2, "deep", end=End.STACK_COPY_ENDED)
    made.run_for(1, "main")
    (request,) = pushed(made.build())
    path = saved(request, tmp_path)
    totals = viewers.pprof_totals(path)
    assert (totals["(unsure)"], totals["(truncated)"]) == ((0, 7), (0, 2))
    assert viewers.pprof_totals(path, "-tagfocus=unsure=true")["maybe"] == (7, 7)
    assert set(viewers.pprof_totals(path, "-tagfocus=end=copy-ended")) == {"(truncated)", "deep"}
    assert "The log has a gap." in viewers.pprof(path, "-comments")


def test_labels_cannot_break_the_name_or_be_refused(tmp_path):
    made = Sketch()
    odd = {"a-b": "x", "__name__": "y", "9": "z" * 5000, "service_name": "other", "route": USERS}
    add(made, Metric.CPU, MS, "main", **odd)
    origin = {"service": "a shop{x=1}", "host": "h\udcff", "a b": "c,d=e}", "__delta__": "true"}
    (request,) = pushed(made.build(), **origin)
    assert series(request) == (
        "a_shop_x_1_",
        {"a_b": "c_d_e_", "host": "h\\udcff", "label___delta__": "true", "version": "1.4"},
    )
    raw = viewers.pprof(saved(request, tmp_path), "-raw")
    assert dict(re.findall(r"(\S+):\[([^]]*)\]", raw)) == {
        "a_b": "x",
        "label___name__": "y",
        "label_9": "z" * 2048,
        "label_service_name": "other",
        "route": USERS,
        "end": "root",
        "process": "node",
        "thread": "node",
    }


def test_resource_attributes_become_labels():
    variables = {"OTEL_RESOURCE_ATTRIBUTES": "k8s.pod.name=p%201,region=us,service.name=other"}
    with receiver() as server:
        deliver(open_receiver(server.url, variables), window_of(profile_of({"a": 1}), region="eu"))
    assert series(server.requests[0]) == (
        "shop",
        {"host": "web-1", "k8s_pod_name": "p 1", "region": "eu", "version": "1.4"},
    )


@pytest.mark.parametrize("path", ["", "/v1development/profiles"])
def test_an_idle_window_sends_nothing(path):
    assert open_receiver(f"http://127.0.0.1:1{path}", {}).pack(window_of(profile_of({}))) == []


def test_dropped_windows_are_told(tmp_path):
    with receiver() as server:
        deliver(open_receiver(server.url, {}), replace(window_of(profile_of({"a": 1})), dropped=3))
    assert "never arrived here: 3." in viewers.pprof(
        saved(server.requests[0], tmp_path), "-comments"
    )
