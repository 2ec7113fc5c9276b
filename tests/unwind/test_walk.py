"""The walk on stacks that are written out word by word."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import dumps
from tests.support.replays import Taken, ends, paths, replayed, stacks
from truestack.model.events import ANONYMOUS_MEMORY, KERNEL_PART_ONLY, Mapped
from truestack.model.profile import End

LEAF, CALLER, ENTRY, BARE = 0x10000, 0x11000, 0x12000, 0x13000
SP = 0x7F00_0000
NO_CALLER = bytes.fromhex("0710")  # DW_CFA_undefined rip
KERNEL, USER, USER_DEFERRED = -128, -512, -640


def walk(folder, leaf_cfi, *taken):
    """Three functions with the given CFI, the CFI of a function's entry, and that of a root."""
    records = [dumps.header()]
    for index, (name, address, cfi) in enumerate(
        [("leaf", LEAF, leaf_cfi), ("caller", CALLER, b""), ("entry", ENTRY, NO_CALLER)]
    ):
        records.append(dumps.function(name, address, index, dumps.Body(b"\x90" * 64, cfi), time=1))
    (folder / "jit-7.dump").write_bytes(b"".join(records))
    events = [
        Mapped(0, 7, LEAF, 0x4000, 0, ANONYMOUS_MEMORY),
        Mapped(0, 7, 0x20000, 0x1000, 0, str(folder / "jit-7.dump")),
    ]
    return replayed(events, taken, folder)


def at_leaf(stack, **registers):
    return Taken(10, {"rip": LEAF + 8, "rsp": SP, **registers}, stack)


def test_a_rule_that_reads_beyond_the_copy_blames_the_copy(tmp_path):
    profile = walk(tmp_path, cfa_by("7738 06"), at_leaf([0, 0]))
    assert ends(profile) == [End.STACK_COPY_ENDED]


def test_a_frame_register_that_holds_junk_does_not(tmp_path):
    from_rbp = bytes.fromhex("0c0610")
    assert ends(walk(tmp_path, from_rbp, at_leaf([0, 0], rbp=SP + 2**40))) == [End.BAD_FRAME]


def cfa_by(expression):
    program = bytes.fromhex(expression)
    return bytes([0x0F, len(program)]) + program


@pytest.mark.parametrize(
    "expression",
    [
        pytest.param("7718", id="breg"),
        pytest.param("92 07 18", id="bregx"),
        pytest.param("7700 06", id="deref"),
        pytest.param("7700 94 04", id="deref_size"),
        pytest.param("7700 33 38 1e 22", id="mul"),
        pytest.param("7700 08 30 31 25 22", id="shr"),
        pytest.param("7700 09 d0 31 26 1c", id="shra of a negative"),
        pytest.param("7700 11 68 19 22", id="abs"),
        pytest.param("7700 0a 4800 33 1b 22", id="div"),
        pytest.param("7700 08 38 08 20 1d 22", id="mod"),
        pytest.param("48 7700 16 22", id="swap"),
        pytest.param("30 48 7700 17 22 22", id="rot"),
        pytest.param("7718 35 36 15 02", id="pick"),
        pytest.param("7718 31 32 2d 28 0100 30", id="a branch taken"),
        pytest.param("7708 8000 3f 1a 38 2a 34 24 22", id="as in a PLT"),
    ],
)
def test_a_cfa_expression(tmp_path, expression):
    profile = walk(tmp_path, cfa_by(expression), at_leaf([SP + 24, 0, CALLER + 5, ENTRY + 5]))
    assert (paths(profile), ends(profile)) == (["entry caller leaf"], [End.ROOT])


@pytest.mark.parametrize(
    ("cfi", "stack", "path", "end"),
    [
        (b"", [CALLER + 5], "caller leaf", End.STACK_COPY_ENDED),
        (b"", [], "leaf", End.NO_STACK),
        (b"", [0xDEAD0000], "leaf", End.BAD_FRAME),
        (b"", [0], "leaf", End.BAD_FRAME),
        (b"", [BARE + 5, 0], "[unknown] leaf", End.REGISTER_UNKNOWN),
        (bytes.fromhex("0d03"), [CALLER + 5], "leaf", End.REGISTER_UNKNOWN),
        (cfa_by("2f fdff"), [CALLER + 5], "leaf", End.REGISTER_UNKNOWN),
        (cfa_by("31 30 1b"), [CALLER + 5], "leaf", End.REGISTER_UNKNOWN),
    ],
    ids=["short", "empty", "junk", "zero", "bare", "no rbx", "endless", "divides by zero"],
)
def test_a_walk_that_fails_says_why_and_hangs_under_the_marker(tmp_path, cfi, stack, path, end):
    profile = walk(tmp_path, cfi, at_leaf(stack))
    assert (paths(profile), ends(profile)) == ([f"(truncated) {path}"], [end])


def test_a_frame_pointer_that_nothing_promises_is_followed_but_marked(tmp_path):
    sample = Taken(10, {"rip": BARE, "rsp": SP, "rbp": SP + 8}, [1, 2, CALLER + 5, ENTRY + 5])
    (stack,) = stacks(walk(tmp_path, b"", sample))
    assert [frame.function.name for frame in stack] == ["entry", "caller", "[unknown]"]
    assert [bool(frame.unsure) for frame in stack] == [False, False, True]


def test_a_saved_sp_in_the_red_zone_is_found_again_in_the_frame(tmp_path):
    profile = walk(
        tmp_path, cfa_by("7778 06 2308"), at_leaf([SP + 8, 5, SP + 24, CALLER + 5, ENTRY + 5])
    )
    assert paths(profile) == ["entry caller leaf"]
    assert stacks(profile)[0][-1].unsure


def test_kernel_frames_go_under_the_user_stack(tmp_path):
    sample = at_leaf([ENTRY + 5])._replace(chain=(KERNEL, -0xF000, -0xE000), in_kernel=True)
    assert paths(walk(tmp_path, b"", sample)) == ["entry leaf kernel_1fff kernel_1000"]


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        pytest.param({}, "kernel_1000", id="a kernel thread"),
        pytest.param(
            {"in_kernel": KERNEL_PART_ONLY}, "(truncated) kernel_1000", id="not asked for"
        ),
        pytest.param({"stack": [1]}, "(truncated) kernel_1000", id="32-bit code"),
    ],
)
def test_kernel_frames_alone_are_whole_only_without_a_user_part(tmp_path, fields, path):
    sample = Taken(10, chain=(KERNEL, -0xF000), in_kernel=True)._replace(**fields)
    assert paths(walk(tmp_path, b"", sample)) == [path]


def test_kernel_callers_that_were_not_recorded_are_marked(tmp_path):
    sample = at_leaf([ENTRY + 5])._replace(in_kernel=True)
    assert paths(walk(tmp_path, b"", sample)) == ["entry leaf (unresolved function) kernel_0"]


def test_a_recorded_chain_is_doubted_where_a_frame_pointer_was_not_kept(tmp_path):
    profile = walk(tmp_path, b"", Taken(10, chain=(USER, LEAF, CALLER + 5, 0x666)))
    assert paths(profile) == ["(truncated) caller leaf"]
    assert all("may skip its caller" in frame.unsure for frame in stacks(profile)[0][1:])


def test_registers_without_a_stack_copy_leave_the_walk_to_the_chain(tmp_path):
    sample = at_leaf([])._replace(chain=(USER, LEAF + 8, CALLER + 5))
    assert paths(walk(tmp_path, b"", sample)) == ["(truncated) caller leaf"]


def test_a_deferred_chain_is_not_whole_and_its_cookie_is_no_frame(tmp_path):
    sample = Taken(10, chain=(KERNEL, -0xF000, USER_DEFERRED, 0x1234), in_kernel=True)
    assert paths(walk(tmp_path, b"", sample)) == ["(truncated) kernel_1000"]


WORDS = st.one_of(
    st.integers(0, 2**64 - 1), st.integers(LEAF, BARE + 64), st.integers(SP - 64, SP + 256)
)


@given(
    cfi=st.binary(max_size=24),
    expression=st.binary(max_size=12),
    words=st.lists(WORDS, max_size=30),
)
def test_any_tables_and_any_stack_give_a_stack(tmp_path_factory, cfi, expression, words):
    folder = tmp_path_factory.mktemp("walk")
    sample = at_leaf(struct.pack(f"<{len(words)}Q", *words), rbp=SP + 16)
    for program in (cfi, cfa_by(expression.hex()), bytes([0x10, 16, len(expression)]) + expression):
        profile = walk(folder, program, sample)
        (path,), (end,) = paths(profile), ends(profile)
        assert path.endswith("leaf")
        assert path.startswith("(truncated)") == (end is not End.ROOT)
