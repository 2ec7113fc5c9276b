from hypothesis import given
from hypothesis import strategies as st

from truestack.unwind.code_map import CodeMap

RANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), max_size=12)
# So that ranges straddle the pages by which code is filed.
UNIT = 1000


@given(RANGES)
def test_a_load_ends_all_code_that_it_touches(loads):
    code_map, standing = CodeMap(), []
    for index, (start, size) in enumerate(loads):
        span = range(start, start + size)
        ended = {code for code, other in standing if set(other) & set(span)}
        standing = [each for each in standing if each[0] not in ended] + [(index, span)]
        assert {each.code for each in code_map.load(start * UNIT, size * UNIT, index)} == ended
    for point in range(53):
        found = code_map.find(point * UNIT)
        assert (found and found.code) == next((c for c, span in standing if point in span), None)


@given(RANGES)
def test_a_mapping_hides_only_what_it_covers(mappings):
    code_map, expected = CodeMap(), {}
    for index, (start, size) in enumerate(mappings):
        code_map.map(start, size, 100 * index, f"file {index}")
        expected |= {start + at: (f"file {index}", 100 * index + at) for at in range(size)}
    for address in range(53):
        found = code_map.find(address)
        assert (found and (found.code, address - found.base)) == expected.get(address)


def test_a_block_of_a_binary_is_found_in_anonymous_memory_of_just_its_size():
    code_map = CodeMap()
    code_map.map(0x1000000, 0x800000, 0, "node")
    code_map.map(0x9000000, 0x101000, 0, None)
    code_map.map(0xA000000, 0x102000, 0, None)
    code_map.load(0x1200000, 0x100040, "builtins")
    assert code_map.find(0x9000110)[2:4] == (0x9000000, "builtins")
    assert code_map.find(0xA000110).code is None


def test_code_announced_in_one_copy_of_a_binary_is_found_in_the_other():
    code_map = CodeMap()
    code_map.map(0x10000, 0x8000, 0, "node")
    code_map.map(0x90000, 0x1000, 0x3000, "node")
    code_map.load(0x13100, 0x40, "builtin")
    assert code_map.find(0x90110)[:4] == (0x90100, 0x90140, 0x90100, "builtin")
    assert code_map.find(0x90140).code == "node"


def test_a_library_that_is_mapped_over_dead_code_ends_it():
    code_map = CodeMap()
    code_map.map(0x10000, 0x1000, 0, None)
    code_map.load(0x10100, 0x40, "compiled")
    code_map.map(0x10000, 0x1000, 0, None)
    assert code_map.find(0x10100).code == "compiled"
    code_map.map(0x10000, 0x1000, 0, "library")
    assert code_map.find(0x10100).code == "library"
