import pytest

from tests.support.imports import folded, frames, imported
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
