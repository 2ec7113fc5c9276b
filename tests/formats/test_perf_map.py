from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from truestack.formats.perf_map import PerfMapReader

MAP = "\ufeff1000 10 a b\r\ntorn\n0x2000 0x20 😀\nffffffffffffffff 2 wraps\n30 4 last".encode()


@given(st.lists(st.integers(0, len(MAP))))
def test_entries_do_not_depend_on_how_the_file_arrives(cuts):
    reader = PerfMapReader()
    bounds = [0, *sorted(cuts), len(MAP)]
    entries = [e for a, b in pairwise(bounds) for e in reader.feed(MAP[a:b])]
    assert entries == [(0x1000, 0x10, "a b"), (0x2000, 0x20, "😀")]
    assert reader.finish() == [(0x30, 4, "last")]
    assert reader.skipped == 2
