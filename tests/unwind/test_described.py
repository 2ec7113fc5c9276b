"""How the walk merges frames that were read from an interpreter's memory, on made-up stacks."""

import struct

from truestack import arch
from truestack.capture.now.thread_copy import ThreadCopy
from truestack.model.events import END_OF_TIME
from truestack.model.profile import End
from truestack.pipeline.copied_samples import samples_of
from truestack.unwind import steps
from truestack.unwind.walk import Location, LocationTable, SampleQueue, Walker

HOST = arch.host()
WHOLE, BROKEN, TOO_MANY = range(3)
STACK, CODE, FRAME_BYTES = 0x7000_0000, 0x1000, 64
# Innermost first.
NATIVE = ["leaf", "inner evaluator", "stub", "sorter", "outer evaluator", "start"]
INNER, OUTER = STACK + FRAME_BYTES, STACK + 5 * FRAME_BYTES - 8


def locate(address):
    name = NATIVE[address.value // CODE - 1]
    step = steps.AT_ROOT if name == "start" else steps.by_frame_pointer(HOST, promised=True)
    location = Location(name, 0, step)
    location.stands_for_described = name == "stub"
    return location


def packed(frames, extent):
    listed, texts = b"", b""
    for anchor, name in frames:
        listed += struct.pack("<QII", anchor, len(texts), len(name))
        texts += name.encode()
    return struct.pack("<qII", -4094, len(frames), extent) + listed + texts + bytes(-len(texts) % 8)


def walked(frames, extent=WHOLE, copied_frames=None):
    """The names from the root, with a ? after each that has no place, and the end."""
    stack = b"".join(
        bytes(FRAME_BYTES - 16)
        + struct.pack("<QQ", STACK + (n + 1) * FRAME_BYTES - 16, (n + 1) * CODE)
        for n in range(1, len(NATIVE))
    )
    stack = stack[: copied_frames and copied_frames * FRAME_BYTES]
    registers = {HOST.sp: STACK, HOST.pc: CODE, HOST.fp: STACK + FRAME_BYTES - 16}
    described = b"" if frames is None else packed(frames, extent)
    samples = samples_of([(1, 1, ThreadCopy(0, registers, stack, True, described=described))])
    markers = {name: Location(name, 0) for name in ("truncated", "unresolved", "unknown")}
    walker = Walker(HOST, LocationTable(locate), **markers)
    table = LocationTable(
        locate, None, lambda text, is_placed: Location(text.decode() + "?" * (not is_placed), 0)
    )
    walker.walk(SampleQueue(*samples), END_OF_TIME, table, 0)
    rows, tree, locations = walker.take()
    names, node = [], int(rows["stack"][0])
    while node >= 0:
        names.append(locations[tree.frames[node]].code)
        node = tree.parents[node]
    return ", ".join(reversed(names)), End(rows["end"][0])


def test_without_them_a_stub_stays():
    assert walked(None) == (", ".join(reversed(NATIVE)), End.ROOT)


def test_each_is_called_by_the_native_frame_that_holds_its_anchor():
    assert walked([(INNER, "key"), (OUTER, "sort"), (OUTER, "main")]) == (
        "start, outer evaluator, main, sort, sorter, inner evaluator, key, leaf",
        End.ROOT,
    )


def test_an_unreadable_one_is_a_gap_in_its_place():
    assert walked([(INNER, ""), (OUTER, "main")])[0] == (
        "start, outer evaluator, main, sorter, inner evaluator, unresolved, leaf"
    )


def test_those_beyond_a_cut_stay_and_are_marked():
    assert walked([(INNER, "key"), (OUTER, "sort"), (OUTER, "main")], copied_frames=3) == (
        "truncated, main?, sort?, sorter, inner evaluator, key, leaf",
        End.STACK_COPY_ENDED,
    )


def test_so_are_those_of_another_stack():
    names, end = walked([(INNER, "key"), (STACK - 8, "elsewhere")])
    assert names.startswith("truncated, elsewhere?, start")
    assert end is End.STACK_COPY_ENDED


def test_where_they_break_off_the_native_stack_ends_too():
    for extent, end in (BROKEN, End.BAD_FRAME), (TOO_MANY, End.TOO_DEEP):
        assert walked([(INNER, "key"), (0, "sort")], extent) == (
            "truncated, sort?, inner evaluator, key, leaf",
            end,
        )


def test_if_none_could_be_read_the_native_stack_ends_in_a_gap():
    assert walked([], BROKEN)[0] == ", ".join([*reversed(NATIVE), "unresolved"])
