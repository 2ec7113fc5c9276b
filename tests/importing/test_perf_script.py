import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError
from truestack.formats.perf_script import PerfScriptReader
from truestack.model.profile import End, Process, Thread

TEXT = """\
# cmdline : /usr/bin/perf record -g -- node app.js
# hostname : web1
V8 Worker 2    70/71    [001]   100.000001:    1001001 cpu-clock:pppH:
\tffffffff8100a0b0 do_syscall_64+0x40 ([kernel.kallsyms])
\t            1a2b [unknown] (/lib/libfoo.so (deleted))
\t    7f0000001000 JS:*hot /my app/a.js:3:14+0x1f (/tmp/perf-70.map)
\t            1100 square+0x4 (inlined)
\t            1100 _ZN8geometry4areaEi+0x4 (/bin/app)
\t           21b97 __libc_start_main+0xe7 (/lib/libc.so.6)
\t 6ce258d4c544155 [unknown] ([unknown])

node    70/70    [000]   100.002001:    1001001 cpu-clock:pppH:
\t            1200 (anonymous namespace)::run+0x4 (/bin/app)
\t            1300 a::work(int) const+0x4 (/bin/app)
\tffffffffffffffff [unknown] ([unknown])

"""


def test_frames_threads_and_ends(tmp_path):
    profile = imported(tmp_path, TEXT)
    assert [(f.function.name, f.function.kind, f.function.file) for f in frames(profile)] == [
        ("__libc_start_main", "native", "/lib/libc.so.6"),
        ("geometry::area", "native", "/bin/app"),
        ("square", "native", "/bin/app"),
        ("hot", "js", "/my app/a.js"),
        ("[unknown libfoo.so+0x1a2b]", "native", "/lib/libfoo.so"),
        ("do_syscall_64", "kernel", "[kernel]"),
    ]
    assert [frame.inlined for frame in frames(profile)] == [False, False, True, False, False, False]
    assert frames(profile)[3].tier == "turbofan"
    assert folded(profile)["(truncated);a::work;(anonymous namespace)::run"] == 1
    assert profile.samples[["time_ns", "weight_ns", "end"]].tolist() == [
        (0, 1001001, End.ROOT),
        (2_000_000, 1001001, End.NOT_RECORDED),
    ]
    assert profile.processes == [Process(70, "node", "web1")]
    assert profile.threads == [Thread(0, 71, "V8 Worker 2"), Thread(0, 70, "node")]
    assert profile.run.command == ["node", "app.js"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("java 25607 4794564.109216: cycles:", ("java", None, 25607, None, "cycles", None)),
        ("swapper     0 [000] cpu-clock:", ("swapper", None, 0, None, "cpu-clock", None)),
        (":-1    -1 [002] 5.5: 9 cycles:u:", (":-1", None, -1, 9, "cycles:u", None)),
        (
            "kworker/0:1 8/8 K  5.5: cpu/event=0x3c/:",
            ("kworker/0:1", 8, 8, None, "cpu/event=0x3c/", None),
        ),
        ("app\t12 [003] 5.5: 250 cpu-cycles:", ("app", None, 12, 250, "cpu-cycles", None)),
        (
            "sh 7 [000] 5.5: sched:sched_switch: prev_comm=sh ==> next_pid=0",
            ("sh", None, 7, None, "sched:sched_switch", None),
        ),
        (
            "              dd  7 5.5:  3 cycles:            401136 add+0x1 (/bin/dd)",
            ("dd", None, 7, 3, "cycles", "add"),
        ),
        (
            "              dd  7 5.5:            401136 add (/bin/dd)",
            ("dd", None, 7, None, None, "add"),
        ),
        ("dd 7 5.5: cycles: 401136 add (/bin/dd)", ("dd", None, 7, None, "cycles", "add")),
    ],
)
def test_headings_of_other_versions_and_events(line, expected):
    [sample] = PerfScriptReader().samples([line + "\n"])
    symbol = sample.places[0].symbol if sample.places else None
    assert (*sample.task, sample.period, sample.event, symbol) == expected


@pytest.mark.parametrize(
    "text", [TEXT.expandtabs(), re.sub(r"\t *", "", TEXT)], ids=["spaces", "none"]
)
def test_indentation_that_an_editor_changed(tmp_path, text):
    assert folded(imported(tmp_path, text)) == folded(imported(tmp_path, TEXT))


def test_events_stay_apart_and_losses_count(tmp_path):
    text = "a 1 1.0: 5 cycles:\na 1 1.1: PERF_RECORD_LOST lost 12\na 1 1.2: 7 page-faults:\n"
    profile = imported(tmp_path, text)
    assert (profile.run.events, profile.run.lost) == (["cycles", "page-faults"], 12)
    assert profile.samples[["event", "weight_ns"]].tolist() == [(0, 0), (1, 0)]


@pytest.mark.parametrize("last_words", ["1300 a::wo", "100.002001:    1001", "node    70/7"])
def test_a_sample_cut_mid_line_is_dropped_with_one_warning(tmp_path, last_words):
    profile = imported(tmp_path, TEXT[: TEXT.index(last_words) + len(last_words)])
    assert (len(profile.samples), len(profile.run.warnings)) == (1, 1)


@given(st.integers(0, len(TEXT)), st.text("\t\n ():/.9f[", max_size=4), st.integers(0, 30))
def test_damage_gives_a_profile_or_a_format_error(tmp_path_factory, at, junk, dropped):
    try:
        profile = imported(tmp_path_factory.getbasetemp(), TEXT[:at] + junk + TEXT[at + dropped :])
    except FormatError:
        return
    assert 1 <= folded(profile).total() <= 4


def test_the_address_past_a_threads_entry_is_dropped_also_if_perf_calls_it_the_kernels(tmp_path):
    text = (
        "app 8 417.979369: 1001001 cpu-clock:\n\tb00 main (/app)\n"
        "\t21c87 __libc_start_main (/lib/libc.so.6)\n"
        "\t1246258d4c544155 [unknown] ([kernel.kallsyms])\n\n"
    )
    assert folded(imported(tmp_path, text)) == {"__libc_start_main;main": 1}


@pytest.mark.parametrize("target", ["-p 7", "-ag", "--pid=7"])
def test_a_command_that_only_kept_the_time_is_not_shown_as_the_program(tmp_path, target):
    command = f"perf record {target} -- sleep 2"
    text = f"# cmdline : {command}\napp 7 1.5: 1 cycles:\n\tb00 main (/app)\n\n"
    assert imported(tmp_path, text).run.command == command.split()


def test_a_script_function_named_as_a_threads_entry_does_not_make_a_stack_whole(tmp_path):
    recursion = "\t    7f0000001000 JS:*clone /a.js:3:14+0x1f (/tmp/perf-70.map)\n" * 3
    profile = imported(tmp_path, f"node 70/70 1.5: 1000 cpu-clock:\n{recursion}\n")
    assert folded(profile) == {"(truncated);clone;clone;clone": 1}


def test_a_source_line_without_a_file_belongs_to_its_place():
    reader = PerfScriptReader()
    text = "app 7  1.000001:  100 cpu-clock:u:      7fa657acbba3 _start+0x3 (/lib/ld.so)\n  :0\n"
    (sample,) = reader.samples([text])
    assert (sample.places[0].file, reader.skipped) == (None, 0)


def test_a_chain_without_its_heading_is_no_sample(tmp_path):
    profile = imported(tmp_path, TEXT[TEXT.index("\t           21b97") :])
    assert folded(profile) == {"(truncated);a::work;(anonymous namespace)::run": 1}
    assert (profile.run.events, len(profile.run.warnings)) == (["cpu-clock:pppH"], 1)


def test_an_empty_line_after_a_heading_parts_nothing(tmp_path):
    spaced = TEXT.replace("pppH:\n", "pppH:\n\n")
    assert folded(imported(tmp_path, spaced)) == folded(imported(tmp_path, TEXT))


def test_inlined_java_methods_are_frames(tmp_path):
    text = "java 7 1.5: 1 cycles:\n\t7f00 La/B;::run->La/C;::get+0x4 (/tmp/perf-7.map)\n\n"
    stack = frames(imported(tmp_path, text))[1:]
    assert [(f.function.name, f.inlined) for f in stack] == [
        ("La/B;::run", False),
        ("La/C;::get", True),
    ]


@pytest.mark.parametrize(
    "rest",
    [
        "          401136 add+0x1 (/bin/dd) =>           401200 sub+0x0 (/bin/dd)",
        "          401136 add+0x1 (/bin/dd) 0x401136/0x401200/P/-/-/0  0x40/0x41/M/-/-/1 ",
        "          401136 add+0x1 (/bin/dd) add+0x1/sub+0x0/P/-/-/0 ",
        "          401136 add+0x1 4K",
        "          401136 add+0x1        1f2e3d000",
        "    7ffd00000010 buffer+0x10 (/bin/dd)           401136 add+0x1 (/bin/dd)",
    ],
)
def test_branches_and_data_addresses_are_not_the_sampled_place(rest):
    [sample] = PerfScriptReader().samples([f"  Pool 4K  7 5.5:  3 cycles:  {rest}\n"])
    assert (sample.task.name, sample.places[0][:2]) == ("Pool 4K", (0x401136, "add"))
