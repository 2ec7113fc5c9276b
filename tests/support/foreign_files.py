"""Small files in other profilers' formats, written from their specifications."""

import json


def _varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(each | 0x80 for each in groups[:-1]), groups[-1]])


def _message(*fields):
    """From pairs of a field's number and an integer or bytes."""
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def pprof(types, samples, *, file="/app/a.rb", period=None, strings_first=False):
    """`types` is as "samples/count cpu/nanoseconds", and a sample is (stack, values, labels).

    A stack is root first; in "a+b", b is inlined into a. `period` is a type and a number.
    `file` may be a dict, by function.
    """
    strings, functions, locations = {"": 0}, {}, {}

    def text(each):
        return strings.setdefault(each, len(strings))

    def value_type(each):
        return _message(*zip((1, 2), map(text, each.split("/")), strict=True))

    fields = [(1, value_type(each)) for each in types.split()]
    if period:
        fields += [(11, value_type(period[0])), (12, period[1])]
    body = []
    for stack, values, labels in samples:
        ids = [(1, locations.setdefault(each, 100 + len(locations))) for each in reversed(stack)]
        told = [
            (3, _message((1, text(key)), (3, each) if isinstance(each, int) else (2, text(each))))
            for key, each in labels.items()
        ]
        body.append((2, _message(*ids, (2, b"".join(map(_varint, values))), *told)))
    for names, number in locations.items():
        ids = [functions.setdefault(each, 7 + len(functions)) for each in names.split("+")]
        lines = [(4, _message((1, each), (2, 10 + each))) for each in reversed(ids)]
        fields.append((4, _message((1, number), *lines)))
    files = file if isinstance(file, dict) else dict.fromkeys(functions, file)
    for name, number in functions.items():
        fields.append((5, _message((1, number), (2, text(name)), (4, text(files[name])))))
    table = [(6, each.encode()) for each in strings]
    return _message(*([*table, *fields, *body] if strings_first else [*fields, *body, *table]))


def speedscope(frames, *profiles, **more):
    frames = [{"name": each} if isinstance(each, str) else each for each in frames]
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps(
        {"$schema": schema, "shared": {"frames": frames}, "profiles": profiles, **more}
    )


def sampled(samples, weights, unit="milliseconds", name="main"):
    head = {"type": "sampled", "name": name, "unit": unit, "startValue": 0, "endValue": 0}
    return head | {"samples": samples, "weights": weights}


def evented(events, unit="milliseconds"):
    """From rows of a type, a frame and a time."""
    head = {"type": "evented", "name": "main", "unit": unit, "startValue": 0, "endValue": 0}
    return head | {"events": [dict(zip(("type", "frame", "at"), x, strict=True)) for x in events]}


def trace_node(number, name, parent=None):
    frame = {"functionName": name, "scriptId": 0}
    if not name.startswith(("(", "native")):
        frame |= {"url": "https://a.test/a.js", "lineNumber": number, "columnNumber": 2}
    return {"id": number, "callFrame": frame} | ({"parent": parent} if parent else {})


def trace_start(ts, *, pid=5, tid=6, number="0x1"):
    head = {"name": "Profile", "ph": "P", "id": number, "pid": pid, "tid": tid, "ts": ts}
    return head | {"args": {"data": {"startTime": ts}}}


def trace_chunk(ts, nodes, samples, *, pid=5, number="0x1", **more):
    """Its samples are a millisecond apart. V8 writes it on a thread of its own."""
    data = {"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": [1000] * len(samples)}
    head = {"name": "ProfileChunk", "ph": "P", "id": number, "pid": pid, "tid": 99, "ts": ts}
    return head | {"args": {"data": data | more}}


TRACE_NODES = [trace_node(1, "(root)"), trace_node(2, "main", 1), trace_node(3, "leaf", 2)]


def trace_events():
    """Three samples of main;leaf, then one of main and one of main;native."""
    return [
        {"name": "RunTask", "ph": "X", "pid": 5, "tid": 6, "ts": 1, "dur": 2.5, "args": {}},
        trace_start(1000),
        trace_chunk(3500, TRACE_NODES, [3, 3], lines=[5, 6], columns=[2, 9]),
        trace_chunk(6500, [trace_node(4, "native", 2)], [3, 2, 4], lines=[5, 0, 3]),
        {"name": "thread_name", "ph": "M", "pid": 5, "tid": 6, "args": {"name": "CrRendererMain"}},
        {"name": "process_name", "ph": "M", "pid": 5, "tid": 0, "args": {"name": "Renderer"}},
    ]
