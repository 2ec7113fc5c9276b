import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError
from truestack.model.profile import End


def test_counts_add_up(tmp_path):
    profile = imported(tmp_path, "# note\nmain;a b;c 2\nmain 1\n\nmain;a b;c\t3\nmain;never 0\n")
    assert folded(profile) == {"main;a b;c": 5, "main": 1}
    assert (profile.run.warnings, profile.samples["weight_ns"].sum()) == ([], 0)


def test_stacks_that_show_signs_of_a_cut_are_marked(tmp_path):
    profile = imported(tmp_path, "main;a;b 1\na;b 2\n[unknown];b 3\n(truncated);c 4\n")
    assert folded(profile) == {
        "main;a;b": 1,
        "(truncated);a;b": 2,
        "(truncated);[unknown];b": 3,
        "(truncated);c": 4,
    }
    assert profile.samples["end"].tolist() == [End.ROOT, *[End.NOT_RECORDED] * 3]


def test_a_recursive_root_is_no_sign_of_a_cut(tmp_path):
    assert folded(imported(tmp_path, "a;b;a 1\na;a 2\n")) == {"a;b;a": 1, "a;a": 2}


def test_what_other_tools_say_in_a_name(tmp_path):
    line = "run (app/main.py:12);JS:*hot /a.js:3:9;Map.get_[i];_ZN1a1fEv;read_[k] 1"
    stack = frames(imported(tmp_path, line))
    assert [(f.function.name, f.function.kind, f.line, f.inlined) for f in stack] == [
        ("run", "python", 12, False),
        ("hot", "js", None, False),
        ("Map.get", "jit", None, True),
        ("a::f", "native", None, False),
        ("read", "kernel", None, False),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b 0.25\na 1.5", {"a;b": 25, "a": 150}),
        ("a;b 50000000000\na 700", {"a;b": 500_000_000, "a": 7}),
    ],
)
def test_fractions_and_cycle_counts_keep_their_shares(tmp_path, text, expected):
    profile = imported(tmp_path, text)
    assert folded(profile) == expected
    assert "multiplied by" in profile.run.notes[-1]


def test_a_cut_line_gives_one_warning(tmp_path):
    profile = imported(tmp_path, "a;b 1\na;c")
    assert (folded(profile), len(profile.run.warnings)) == ({"a;b": 1}, 1)


def test_lines_of_another_kind_are_skipped(tmp_path):
    profile = imported(tmp_path, "Profiling for 5 seconds\nDone\na;b 1\na;c 2\na 1\nbye\n")
    assert (folded(profile).total(), len(profile.run.warnings)) == (4, 1)


def test_deep_recursion(tmp_path):
    assert len(frames(imported(tmp_path, "main" + ";f" * 100_000 + " 1"))) == 100_001


@pytest.mark.parametrize("spelling", ["f ({}:1)", "py::f:{}"])
def test_a_python_file_has_the_owner_that_a_recording_gives_it(tmp_path, spelling):
    files = ["/app.py", "/usr/lib/python3.13/re.py", "/usr/lib/python3.13/site-packages/a.py"]
    stack = frames(imported(tmp_path, ";".join(map(spelling.format, files)) + " 1"))
    assert [frame.function.owner for frame in stack] == ["own", "runtime", "dependency"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# total: 9000\n#rate: 99\n## took 5\n  # runs 2\na;b 1\n", {"a;b": 1}),
        ("#parse;b 2\n#parse 1\n", {"#parse;b": 2, "#parse": 1}),
        ("a;b 1e+06\na 2.5e3\n", {"a;b": 10**6, "a": 2500}),
        ("a;worker 1 5\na;b 2\n", {"a;worker 1": 5, "a;b": 2}),
        (" 2\nf (a.py:1);g (a.py:5) 3\n", {"(truncated)": 2, "f;g": 3}),
        ("<module> (a.py:8) 6\n", {"<module>": 6}),
        ("java;La/B;::run_[j];La/C;::get_[i] 1\n", {"java;La/B;::run;La/C;::get": 1}),
    ],
)
def test_dialects(tmp_path, text, expected):
    profile = imported(tmp_path, text)
    assert (folded(profile), profile.run.warnings) == (expected, [])


def test_a_semicolon_within_a_name_ends_no_frame(tmp_path):
    stack = frames(imported(tmp_path, "main;fill<[[u8; 4]; 2]>; spaced;La/B;::run 1"))
    assert len(stack) == 4


def test_a_tools_summary_is_no_stack(tmp_path):
    profile = imported(tmp_path, "a;b 1\na;c 1\nSamples: 42 Errors: 7\n")
    assert (folded(profile).total(), len(profile.run.warnings)) == (2, 1)


@pytest.mark.parametrize(
    ("mode", "line"),
    [
        ("wall", "P5;T0:6;/srv/a.py:<module>:20;/srv/a.py:Job.run:7 250"),
        ("cpu", "P5;T6;/srv/a.py:<module>:20;/srv/a.py:Job.run:7 250"),
        ("full", "P5;T0:6;/srv/a.py:<module>:20;/srv/a.py:Job.run:7 250,0,-4096"),
        ("wall", "P5;T6;<module> (/srv/a.py);L20;Job.run (/srv/a.py);L7 250"),
    ],
)
def test_austin(tmp_path, mode, line):
    text = (
        f"# austin: 3.7.0\n# interval: 100\n# mode: {mode}\n\n{line}\n{line}\n\n# duration: 900\n"
    )
    profile = imported(tmp_path, text)
    assert [(f.function.name, f.function.file, f.line) for f in frames(profile)] == [
        ("<module>", "/srv/a.py", 20),
        ("Job.run", "/srv/a.py", 7),
    ]
    assert profile.samples[["count", "weight_ns"]].tolist() == [(500, 500_000)]
    assert (profile.processes[0].pid, profile.threads[0].tid) == (5, 6)
    assert (profile.run.wall_ns, profile.run.warnings) == (900_000, [])
    assert profile.run.events == ["samples" if mode == "cpu" else "wall-clock"]


def test_austin_s_markers(tmp_path):
    text = "P5;T0:6;a.py:f:-1;:GC: 3\nP5;T0:6;:INVALID:;a.py:g:2 2\nP5;T0:7 1\n"
    profile = imported(tmp_path, text)
    assert folded(profile) == {"f;(garbage collector)": 3, ":INVALID:;g": 2, "(truncated)": 1}
    assert frames(profile)[0].line is None
    assert frames(profile, 1)[0].unsure


@pytest.mark.parametrize(
    ("roots", "process", "thread"),
    [
        (
            'process 1:"sh";process 4:"python a.py";thread (9): main',
            (4, "python a.py"),
            (9, "main"),
        ),
        ("thread (0x7F00)", (None, None), (None, "thread (0x7F00)")),
        ("[GC Thread#0 tid=31]", (None, None), (31, "GC Thread#0")),
    ],
)
def test_processes_and_threads_are_no_functions(tmp_path, roots, process, thread):
    profile = imported(tmp_path, f"{roots};f;g 2\n")
    assert folded(profile) == {"f;g": 2}
    assert (profile.processes[0][:2], profile.threads[0][1:3]) == (process, thread)


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ("a;b 6 4\na;c 0 12\n", "differential"),
        ("a;b 1.5 2.5\n", "differential"),
        ("a;b 3\na;c -2\n", "below zero"),
        ("# austin: 3.7.0\n# mode: memory\n\nP5;T0:6;a.py:f:1 4096\n", "Austin's memory mode"),
        ("sshd;read;schedule;--;try_to_wake_up;write;bash 70\n", "offwaketime"),
    ],
)
def test_what_is_no_profile_of_time_is_refused_by_name(tmp_path, text, dialect):
    with pytest.raises(FormatError, match=dialect):
        imported(tmp_path, text)


_WORDS = [
    "P1;T2",
    ";",
    " ",
    "\n",
    "#",
    "a.py:f:",
    "-",
    "9" * 19,
    "1",
    "e99",
    "e-99",
    ".",
    "L3",
    "[",
    "]",
]


@given(st.lists(st.sampled_from([*_WORDS, "JS:*f /a.js:", ":", "# austin: 3\n"]), max_size=12))
def test_any_text_gives_a_profile_or_a_format_error(tmp_path_factory, words):
    try:
        profile = imported(tmp_path_factory.getbasetemp(), "a;b 1\n" + "".join(words) + " 1\n")
    except FormatError:
        return
    assert folded(profile).total() > 0
    assert all(frame.line is None or frame.line > 0 for frame in profile.frames)
