"""Our requests are read with OpenTelemetry's own protobuf classes, which the product never uses."""

import base64
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service

from tests.support.metrics import KIB, MEMORY, SELF, STARTED, USERS, add, every_metric
from tests.support.profiles import APP, MS, Sketch, doubtful_stacks, js, profile_of
from tests.support.receivers import deliver, receiver, window_of
from truestack.fleet.destination import Rejected
from truestack.fleet.push import open_receiver
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.model.reasons import Reason

OTLP = "OTEL_EXPORTER_OTLP_"


def sent(window, variables=(), answers=()):
    with receiver(*answers) as server:
        deliver(open_receiver("otlp", {f"{OTLP}ENDPOINT": server.url, **dict(variables)}), window)
    (request,) = server.requests
    return request


def decoded(window, variables=()):
    content = sent(window, variables).content
    request = service.ExportProfilesServiceRequest.FromString(content)
    # A field with a wrong number or type would be kept as an unknown one.
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(content)
    return request


def profiles(request):
    return request.resource_profiles[0].scope_profiles[0].profiles


def plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [plain(each) for each in held.values] if value.HasField("array_value") else held


def attributes(request, holder):
    tables = request.dictionary
    pairs = [tables.attribute_table[index] for index in holder.attribute_indices]
    found = {tables.string_table[each.key_strindex]: plain(each.value) for each in pairs}
    assert len(found) == len(pairs)
    return found


def names(request, sample):
    """For each location, leaf first, its functions."""
    tables = request.dictionary
    return [
        [
            tables.string_table[tables.function_table[line.function_index].name_strindex]
            for line in tables.location_table[index].lines
        ]
        for index in tables.stack_table[sample.stack_index].location_indices
    ]


def test_each_metric_is_a_profile_with_its_amounts():
    made = every_metric()
    made.builder.run.wall_ns = 60_000 * MS
    request = decoded(window_of(made.build()))
    texts = request.dictionary.string_table
    kinds = [each.sample_type for each in profiles(request)]
    assert [(texts[each.type_strindex], texts[each.unit_strindex]) for each in kinds] == [
        ("cpu", "nanoseconds"),
        ("blocked", "nanoseconds"),
        ("awaited", "nanoseconds"),
        ("alloc_space", "bytes"),
        ("inuse_space", "bytes"),
    ]
    for profile, (metric, expected) in zip(profiles(request), SELF.items(), strict=True):
        own = Counter()
        for sample in profile.samples:
            (value,) = sample.values
            own[names(request, sample)[0][0]] += value / (KIB if metric in MEMORY else MS)
        assert own == Counter(expected)
        assert (profile.time_unix_nano, profile.duration_nano) == (STARTED * 10**9, 60 * 10**9)
    assert profiles(request)[0].period == MS


def test_a_sample_has_its_lines_thread_labels_and_doubts():
    made = Sketch(warnings=[Reason("The log has a gap.")])
    labels = {"route": USERS, "thread.name": "mine"}
    add(made, Metric.CPU, MS, js("main", 3, 9), js("next", 8, start=6, inlined=True), **labels)
    made.run_for(1, js("maybe", unsure="it may have moved"), end=End.STACK_COPY_ENDED)
    request = decoded(window_of(made.build()))
    (profile,) = profiles(request)
    sure, unsure = profile.samples
    assert names(request, sure) == [["next", "main"]]
    assert attributes(request, sure) == {
        "thread.name": "node",
        "thread.id": 100,
        "process.executable.name": "node",
        "process.pid": 100,
        "end": "root",
        "route": USERS,
        "label.thread.name": "mine",
    }
    tables = request.dictionary
    (place,) = tables.stack_table[sure.stack_index].location_indices
    inner, outer = tables.location_table[place].lines
    function = tables.function_table[inner.function_index]
    assert (inner.line, outer.line, outer.column, function.start_line) == (8, 3, 9, 6)
    assert tables.string_table[function.filename_strindex] == APP
    assert names(request, unsure) == [["maybe"], ["(unsure)"], ["(truncated)"]]
    assert attributes(request, unsure).items() >= {("unsure", "true"), ("end", "stack-copy-ended")}
    assert attributes(request, profile) == {"pprof.profile.comment": ["The log has a gap."]}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(doubtful_stacks(), st.integers(1, 3), min_size=1, max_size=8))
def test_the_dictionary_follows_the_protocols_rules(stacks):
    request = decoded(window_of(profile_of(stacks)))
    tables = request.dictionary
    assert tables.string_table[0] == ""
    assert len(set(tables.string_table)) == len(tables.string_table)
    for name in "mapping", "location", "function", "link", "attribute", "stack":
        rows = [each.SerializeToString() for each in getattr(tables, f"{name}_table")]
        assert rows[0] == b""
        assert len(set(rows)) == len(rows)
    samples = profiles(request)[0].samples
    assert sum(each.values[0] for each in samples) == sum(stacks.values()) * MS
    assert len({(each.stack_index, *each.attribute_indices) for each in samples}) == len(samples)
    located = {index for each in tables.stack_table for index in each.location_indices}
    assert located == set(range(1, len(tables.location_table)))


def test_the_resource_is_the_origin_over_the_variables():
    variables = {
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=x,region=us,team=a%2Cb,service.version=7"
    }
    window = window_of(profile_of({"f\udcff": 1}), version="", region="eu\udcff")
    resource = decoded(window, variables).resource_profiles[0].resource
    assert {each.key: plain(each.value) for each in resource.attributes} == {
        "service.name": "shop",
        "service.version": "7",
        "host.name": "web-1",
        "region": "eu\\udcff",
        "team": "a,b",
    }


def test_ids_differ_between_profiles_and_stay_on_a_repeat():
    profile = every_metric().build()
    first, again, second = (
        [each.profile_id for each in profiles(decoded(window_of(profile, number=number)))]
        for number in (0, 0, 1)
    )
    assert first == again
    assert len({*first, *second}) == 10
    assert {len(each) for each in first} == {16}


def test_the_request_and_its_compression():
    window = window_of(every_metric().build())
    bare, packed = sent(window), sent(window, {f"{OTLP}COMPRESSION": "gzip"})
    assert (bare.method, bare.path) == ("POST", "/v1development/profiles")
    assert bare.headers["content-type"] == "application/x-protobuf"
    assert "content-encoding" not in bare.headers
    assert packed.content == bare.body != packed.body


def test_json_says_the_same():
    window = window_of(every_metric().build())
    request = sent(window, {f"{OTLP}PROTOCOL": "http/json"})
    assert request.headers["content-type"] == "application/json"
    document = json.loads(request.body)
    for each in document["resourceProfiles"][0]["scopeProfiles"][0]["profiles"]:
        each["profileId"] = base64.b64encode(bytes.fromhex(each["profileId"])).decode()
    assert document == json_format.MessageToDict(decoded(window))


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_a_partial_success_is_told_and_not_repeated(protocol):
    reply = service.ExportProfilesServiceResponse(
        partial_success={"rejected_profiles": 1, "error_message": "too old"}
    )
    is_json = protocol == "http/json"
    body = json_format.MessageToJson(reply).encode() if is_json else reply.SerializeToString()
    window, variables = window_of(profile_of({"a": 1})), {f"{OTLP}PROTOCOL": protocol}
    with pytest.raises(Rejected, match=r"refused 1 .*: too old"):
        sent(window, variables, [(200, {}, body)])
    assert sent(window, variables, [(200, {}, b"\xff fine")])


def test_a_damaged_parcel_is_dropped():
    destination = open_receiver("http://127.0.0.1:1/v1development/profiles", {})
    (parcel,) = destination.pack(window_of(profile_of({"a": 1})))
    with pytest.raises(Rejected, match="damaged"):
        destination.send(parcel[:-9])


def test_grpc_says_the_same_and_tells_failures_apart():
    command = [sys.executable, "-m", "tests.fleet.grpc_exchange", "UNAVAILABLE", "INVALID_ARGUMENT"]
    seen = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=300))
    assert seen["failures"] == [
        ["Unavailable", "the call ended in UNAVAILABLE: no, ***"],
        ["Rejected", "the call ended in INVALID_ARGUMENT: no, ***"],
    ]
    expected = json_format.MessageToDict(decoded(window_of(every_metric().build())))
    assert seen["calls"] == [{"key": "s3cr3t", "request": expected}]
