"""perf splits an event by kind of core. No machine that runs these tests need have two."""

import struct

import pytest

from tests.support.imports import imported
from truestack.analysis.selection import Selection, SelectionError, select

_IP_TID_TIME_ID = 0x47


def as_script(names):
    return "".join(f"app 7 1.{n}: 9 {name}:\n\tb00 f (/app)\n\n" for n, name in enumerate(names))


def as_perf_data(names, configs=None):
    """In pipe mode: for each event its attr, its name if it has one, and a sample."""

    def record(kind, body):
        return struct.pack("<IHH", kind, 2, 8 + len(body)) + body

    data = struct.pack("<8sQ", b"PERFILE2", 16)
    for n, config in enumerate(configs or [0] * len(names), 1):
        data += record(64, struct.pack("<IIQQQ32xQ", 0, 64, config, 1000, _IP_TID_TIME_ID, n))
    for n, name in enumerate(names, 1):
        if name:
            data += record(78, struct.pack("<QQ64s", 2, n, name.encode()))
        data += record(9, struct.pack("<QIIQQ", 0x1000, 7, 7, n, n))
    return data


@pytest.mark.parametrize("write", [as_script, as_perf_data])
@pytest.mark.parametrize(
    ("names", "events"),
    [
        ("cpu_atom/cycles/ cpu_core/cycles/", "cycles cycles"),
        ("cpu_atom/cycles/P cpu_core/cycles/P cpu_lowpower/cycles/P", "cycles:P cycles:P cycles:P"),
        ("cpu_core/cycles:upp/ cpu_atom/cycles:up/", "cycles:upp cycles:upp"),
        ("armv8_cortex_a53/cpu_cycles/u armv8_cortex_a72/cpu_cycles/u", "cycles:u cycles:u"),
        (
            "cpu_atom/cycles/ cpu_atom/branches/ cpu_core/cycles/ cpu_core/branches/",
            "cycles branches " * 2,
        ),
        (
            "cpu_atom/cycles/u cpu_atom/cycles/k cpu_core/cycles/u cpu_core/cycles/k",
            "cycles:u cycles:k " * 2,
        ),
        ("cpu_atom/event=0x3c/ cpu_core/event=0x3c/", None),
        ("cpu_core/cycles/ cpu_core/cycles/p", None),
        ("uncore_imc_0/cycles/ uncore_imc_1/cycles/", None),
    ],
)
def test_one_event_on_several_kinds_of_core_is_one(tmp_path, write, names, events):
    profile = imported(tmp_path, write(names.split()))
    assert [profile.run.events[n] for n in profile.samples["event"]] == (events or names).split()


def test_the_attr_tells_the_event_where_no_name_does(tmp_path):
    profile = imported(tmp_path, as_perf_data(["", ""], [4 << 32, 8 << 32]))
    assert (profile.run.events, len(profile.samples)) == (["cycles"], 2)


def test_the_recorded_names_choose_the_joint_event(tmp_path):
    profile = imported(tmp_path, as_script(["cpu_atom/cycles/u", "faults", "cpu_core/cycles/u"]))
    for name in ("cycles", "cycles:u", "cpu_core/cycles/u", "cpu_atom/cycles/"):
        assert len(select(profile, Selection(event=name)).samples) == 2
    with pytest.raises(SelectionError):
        select(profile, Selection(event="cpu_core/cycles/k"))
