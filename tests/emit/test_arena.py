import ctypes
import gc
import itertools
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.emitted import call, constant, records
from tests.support.stock_perf import jit_stacks, whole_share
from truestack.emit import Arena, Code, EmitError, JitDump
from truestack.emit.blocks import Blocks
from truestack.formats.jitdump import padded


def test_code_runs_moves_and_gives_up_its_address():
    with Arena() as arena:
        code = constant(7, metadata=b"table")
        first, second = arena.place(code), arena.place(constant(8))
        assert ctypes.string_at(first, code.object_size) == code.to_bytes()
        moved = arena.move(first)
        assert len(set(ctypes.string_at(first, code.object_size))) == 1
        assert arena.place(constant(9)) == first
        assert [call(address) for address in (moved, second, first)] == [7, 8, 9]


def test_code_outlives_the_last_reference_to_its_arena():
    address = Arena().place(constant(7))
    gc.collect()
    assert call(address) == 7


def test_objects_leave_the_gap_that_perf_maps(tmp_path):
    codes = [constant(1, metadata=bytes(size)) for size in range(40)]
    capacity = sum(code.object_size + 16 for code in codes) + 10 * codes[0].object_size
    with JitDump(tmp_path) as dump, Arena(dump, capacity=capacity) as arena:
        addresses = [arena.place(code) for code in codes]
        for address in addresses[::2]:
            arena.free(address)
        assert {arena.place(constant(2)) for _ in range(30)} & set(addresses)
        found = records(dump.path)
    ends = {
        load.address: load.address + padded(load.size) + tables.mapped_size
        for tables, load in zip(found[::2], found[1::2], strict=True)
        if tables.mapped_size
    }
    assert ends.keys() == {load.address for load in found[1::2]}
    assert all(ends[start] <= following for start, following in itertools.pairwise(sorted(ends)))


def test_while_it_is_profiled_an_arena_reuses_no_address_until_it_is_full(tmp_path):
    with JitDump(tmp_path) as dump, Arena(dump, capacity=64) as arena:
        addresses = []
        for _ in range(6):
            addresses.append(arena.place(Code("f", bytes(16))))
            arena.free(addresses[-1])
    assert [address - addresses[0] for address in addresses] == [0, 16, 32, 48, 0, 0]


def test_a_childs_code_is_its_own():
    with Arena() as arena:
        address = arena.place(constant(1))
        if (child := os.fork()) == 0:
            arena.free(address)
            os._exit(call(arena.place(constant(2))))
        assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), call(address)) == (2, 1)


def test_misuse_names_its_cause_and_takes_no_room(tmp_path):
    with JitDump(tmp_path) as dump:
        arena = Arena(dump, capacity=4096)
        with pytest.raises(EmitError, match="changed the size"):
            arena.place(Code("bad", bytes(4096), relocate=lambda data, _: data.clear()))
        address = arena.place(Code("big", bytes(4096)))
        with pytest.raises(EmitError, match="no room for big"):
            arena.move(address)
        with pytest.raises(EmitError, match="no object of this arena"):
            arena.free(address + 1)
    arena.close()
    with pytest.raises(EmitError, match="closed"):
        arena.place(constant(1))


@given(st.lists(st.integers(-8, 20).filter(bool), max_size=60), st.booleans())
def test_blocks_never_overlap_and_all_come_back(steps, fresh_first):
    blocks, taken = Blocks(200, fresh_first=fresh_first), []
    for step in steps:
        if step < 0 and taken:
            blocks.give_back(*taken.pop(step % len(taken)))
        elif step > 0 and (start := blocks.take(step)) is not None:
            taken.append((start, step))
        used = [byte for start, size in taken for byte in range(start, start + size)]
        assert len(used) == len(set(used) & set(range(200)))
    for block in taken:
        blocks.give_back(*block)
    assert blocks.take(200) == 0


LIFE_CYCLE = f"""
import os, sys, time
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.emitted import call, caller, spinner
from truestack.emit import Arena, JitDump

def spin(address):
    until = time.process_time() + 0.08
    while time.process_time() < until:
        call(outer, 2_000_000, 0, address)

JitDump().close()
# Too small for a fourth object, so that an address is reused.
arena = Arena(JitDump(), capacity=3 * (caller().object_size + 16))
outer = arena.place(caller("outer"))
first = arena.place(spinner("moved"))
spin(arena.move(first))
assert arena.place(spinner("reused")) == first
spin(first)
if os.fork() == 0:
    arena.free(first)
    spin(arena.place(spinner("forked")))
    os._exit(0)
os.wait()
"""


def test_stock_perf_unwinds_moved_reused_and_forked_code(tmp_path):
    stacks = jit_stacks(tmp_path, sys.executable, "-c", LIFE_CYCLE)
    for name in ("moved", "reused", "forked"):
        inside = [stack for stack in stacks if stack[0] == name]
        assert len(inside) > 20, name
        assert {stack[1] for stack in inside} == {"outer"}
        assert whole_share(inside) >= 0.99
