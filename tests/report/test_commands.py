"""`report` and `deopts` on small profiles whose every figure is known."""

# Expected output is as wide as it is.
# ruff: noqa: E501

import contextlib
import fcntl
import json
import os
import re
import struct
import subprocess
import termios
import textwrap

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.support.command import TRUESTACK, truestack
from tests.support.profiles import APP, MS, Sketch, builtin, internal, js, native
from truestack.cli.main import truestack as commands
from truestack.model.frames import IDLE, Kind, Owner
from truestack.model.profile import End

SOURCE = """\
function leaf(o) {
\treturn "😀" + o.x;
}
function top(list) {
  let sum = 0;
  for (const o of list) sum += leaf(o);
  return JSON.parse(sum);
}
function unrelated() {}
"""
VIEWS = [(), ("--top-down",), ("--bottom-up",), ("--functions",)]


def top(line=None, column=None, **state):
    return js("top", line, column, start=4, **state)


def program(source=SOURCE, **run):
    made = Sketch({APP: source}, **{"wall_ns": 210 * MS, "cpu_ns": 200 * MS, **run})
    inlined = js("leaf", 2, 18, tier="turbofan", inlined=True)
    made.compiled(top()).run_for(100, top(6, 32, tier="turbofan"), inlined)
    made.deopt(inlined, top(6, 32)).deopt("other", reason="OSR", routine=True)
    made.deopt(js("join", file="node:path", owner=Owner.RUNTIME))
    made.run_for(30, top(6, 3, tier="interpreter"), builtin("AddHandler", internal=True))
    made.run_for(10, top(tier="sparkplug", unsure="a doubt"))
    made.run_for(40, top(7, 15, tier="interpreter"), builtin("JSON.parse"))
    worker = made.thread(100, 101, "worker")
    made.run_for(20, internal("Optimize", Owner.COMPILER), thread=worker, end=End.NO_UNWIND_INFO)
    return made.compiled(top())


@pytest.fixture
def run(tmp_path):
    def run(made, command, *options):
        arguments = [command, str(made.save(tmp_path / "p.truestack")), *options]
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in options else result.stdout

    return run


def on_a_terminal(*arguments, columns=80, **environment):
    reader, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with subprocess.Popen([*TRUESTACK, *arguments], stdout=terminal, env=environment) as process:
        os.close(terminal)
        output = b""
        # Reading a terminal that its last writer has closed is an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 65536):
                output += chunk
    os.close(reader)
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


def test_the_summary(run):
    made = program(lost=50, warnings=["mind this"], notes=["and this"])
    assert run(made, "report") == textwrap.dedent("""\
    node app.js
    200 ms CPU · 210 ms wall · 200 samples at 1,000 Hz (perf)

        time  share           total  Own code
      100 ms  50.0% ████████  50.0%  leaf        /app/app.js:1
       80 ms  40.0% ██████▍   90.0%  top         /app/app.js:4  12% unsure  50% in JSON.parse
                                     Elsewhere
       20 ms  10.0% █▋        10.0%  (compiler)

    Split     own code 70% · runtime 20% · compiler 10%
    Tiers     turbofan 50% · interpreter 15% · sparkplug 5%
    Threads   node [100] 90% · worker [101] 10%
    Stacks    90.0% whole · 85.0% sure · 50 samples lost (20.0%)
              10.0% cut short: stop in code without unwinding information
              5.0% unsure: a doubt
    Deopts    1 at 1 site · cost about 60 ms
              costliest: 60 ms in top, wrong map at /app/app.js:2:18 (1 time)

    warning: mind this
    note: and this
    """)


def test_the_share_of_lost_samples_is_of_the_whole_run(run):
    assert "50 samples lost (20.0%)" in run(program(lost=50), "report", "--thread", "worker")


def test_the_call_trees(run):
    down = run(program(), "report", "--top-down")
    assert textwrap.dedent(down) == textwrap.dedent("""\
        time  total   self  Callers, each above its callees
      180 ms  90.0%  20.0%  top  /app/app.js:4  6% unsure
      100 ms  50.0%  50.0%  ├ leaf  /app/app.js:1  inlined
       40 ms  20.0%  20.0%  └ JSON.parse

       20 ms  10.0%         (truncated)
       20 ms  10.0%  10.0%  ↳ (compiler)
    """)
    up = run(program(), "report", "--bottom-up", "--depth", "2")
    assert textwrap.dedent(up) == textwrap.dedent("""\
        time  share  Functions, each above its callers
      100 ms  50.0%  leaf  /app/app.js:1  inlined
      100 ms  50.0%  ↳ top  /app/app.js:4

       40 ms  20.0%  top  /app/app.js:4  25% unsure
       40 ms  20.0%  JSON.parse
       40 ms  20.0%  ↳ top  /app/app.js:4

       20 ms  10.0%  (compiler)
       20 ms  10.0%  ↳ (truncated)
    """)
    assert "AddHandler" in run(program(), "report", "--top-down", "--internals")


def test_lines(run):
    assert run(program(), "report", "--lines", "top") == textwrap.dedent("""\
    top  /app/app.js:4:1
    total 180 ms (90.0%) · self 40 ms (20.0%)

      total  share interpreter sparkplug  line
                                             4 │ function top(list) {
                                             5 │   let sum = 0;
     130 ms  72.2%       30 ms               6 │   for (const o of list) sum += leaf(o);
                                               │                                ^ deopt: wrong map (1 time, 60 ms, in inlined leaf)
      40 ms  22.2%                           7 │   return JSON.parse(sum);
                                             8 │ }
      10 ms   5.6%                 10 ms     ? │ (line not known)

    Some samples have no line, since none was recorded for its sparkplug code.
    """)


def test_deopts(run):
    assert run(program(), "deopts") == textwrap.dedent("""\
    1 deopt at 1 site cost about 60 ms (30.0%)

    1.  top: wrong map
        cost 60 ms (30.0%) · 40 ms in slower tiers · 20 ms compiling · 1 time, at 0.10 s · eager, out of turbofan
        in leaf  /app/app.js:2:18
          2 │ return "😀" + o.x;
            │                 ^
        inlined into top  /app/app.js:6:32
        What wrong map means.

    Not shown: 1 normal tier-up, 1 deopt in the runtime's own code. --all shows them.
    """)
    assert len(run(program(), "deopts", "--all", "--json")["deopts"]) == 3


def test_deopts_that_are_left_out_are_counted(run):
    nothing = run(program(), "deopts", "--focus", "laef")
    assert nothing == "No deopt passes these filters; the profile has 3.\n"
    cut = run(program(), "deopts", "--all", "-n", "1")
    assert cut.endswith("Not shown: 2 more sites. -n 3 shows all.\n")


def test_an_exact_name_wins_even_if_only_a_deopt_has_it(run):
    made = Sketch().run_for(1, "parseAll").deopt("parseAll").deopt("parse")
    sites = run(made, "deopts", "--json", "--focus", "parse")["deopts"]
    assert [site["function"] for site in sites] == ["parse"]


def test_line_ends_do_not_change_the_listing(run):
    crlf = program("\ufeff" + SOURCE.replace("\n", "\r\n"))
    assert run(crlf, "report", "--lines", "leaf") == run(program(), "report", "--lines", "leaf")


def test_the_json_of_a_report(run):
    document = run(program(lost=2), "report", "--json")
    expected = {"samples": 200, "lost": 2, "sampler": "perf", "complete": 0.9, "sure": 0.85}
    assert document.items() >= {**expected, "warnings": []}.items()
    function = {
        "name": "top",
        "title": None,
        "file": APP,
        "line": 4,
        "column": 1,
        "self": 40,
        "total": 180,
    }
    assert document["functions"][1].items() >= function.items()
    tree = run(program(), "report", "--json", "--top-down")["tree"]
    assert [(row["name"], row["parent"], row["total"]) for row in tree[:3]] == [
        ("top", None, 180),
        ("leaf", 0, 100),
        ("JSON.parse", 0, 40),
    ]
    lines = run(program(), "report", "--json", "--lines", "top")["lines"]
    assert [(row["line"], row["self"], row["total"], len(row["deopts"])) for row in lines] == [
        (6, 30, 130, 1),
        (7, 0, 40, 0),
        (None, 10, 10, 0),
    ]


def test_what_is_not_known_is_null_in_json(run):
    document = run(Sketch(command=[]).run_for(1, "a"), "report", "--json")
    assert (document["command"], document["threads"][0]["host"]) == (None, None)


def test_the_json_of_deopts(run):
    document = run(program(), "deopts", "--json", "--focus", "leaf")
    [site] = document["deopts"]
    assert (document["events"], document["warnings"]) == (3, [])
    expected = {"function": "top", "kind": "eager", "reason": "wrong map", "count": 1}
    assert site.items() >= {**expected, "cost_ms": 60.0}.items()
    assert site["stack"] == [
        {"name": "leaf", "title": None, "file": APP, "line": 2, "column": 18},
        {"name": "top", "title": None, "file": APP, "line": 6, "column": 32},
    ]


def test_a_run_without_deopt_logging_never_says_no_deopts(run):
    made = Sketch(deopts_logged=False).run_for(1, "a")
    document = run(made, "deopts", "--json")
    assert document["events"] == 0
    assert "not logged" in document["warnings"][0]
    assert run(made, "deopts").startswith("warning: deopts were not logged")
    assert "Deopts" not in run(made, "report")
    assert run(Sketch().run_for(1, "a"), "deopts") == "No deopts.\n"


def test_waiting_is_pointed_out(run):
    assert "mostly waited: it ran for 10%" in run(program(wall_ns=2000 * MS), "report")
    idle = Sketch(wall_ns=1000 * MS).run_for(900, IDLE).run_for(100, "a")
    assert re.search(r"ran for 10%.*100 ms +100% .* a ", run(idle, "report"), re.S)


def test_several_events_are_counted_together_and_shown_apart(run):
    made = Sketch(events=["cycles", "faults"])
    made.run_for(3, "spin", weight_ns=0).run_for(5, "touch", weight_ns=0, event=1)
    document = run(made, "report", "--json")
    assert (document["samples"], document["event"]) == (8, "cycles")
    assert [(row["name"], row["self_ms"]) for row in document["functions"]] == [("spin", None)]
    for view in VIEWS:
        assert "--event also takes faults (5)" in run(made, "report", *view)
        assert "touch" in run(made, "report", *view, "--event", "faults")


@pytest.mark.parametrize("view", VIEWS)
def test_a_profile_without_samples_is_no_error(run, view):
    assert "No samples" in run(Sketch(), "report", *view)
    assert run(Sketch(), "report", *view, "--json")["complete"] is None


def test_times_take_units_and_open_ends(run):
    for text, samples in [("0.1-", 100), ("-50ms", 50), ("10ms..0.03s", 20), ("1m-", 0)]:
        assert run(program(), "report", "--json", "--time", text)["samples"] == samples


def test_namesakes_are_listed_with_a_way_to_choose_each(run):
    made = Sketch().run_for(5, js("run", 2)).run_for(3, js("run", 8, file="/b/app.js", start=7))
    made.run_for(1, native("ns::Queue::push(int)"))
    assert "--lines app.js:7  (run)" in run(made, "report", "--lines", "run")
    for query, samples in [("run", 5), ("/b/app.js:7:1", 3), ("app.js:8", 3), ("b/app.js:run", 3)]:
        assert run(made, "report", "--json", "--lines", query)["function"]["self"] == samples
    assert "Compile with -g" in run(made, "report", "--lines", "push")


def test_a_minified_line_is_shown_in_pieces(run):
    source = "x;" * 5000 + "hot(1);" + "y;" * 5000 + "o.field;" + "z;" * 5000
    made = Sketch({APP: source}).run_for(3, js("f", 1, 10001)).deopt(js("f", 1, 20010))
    for output in (run(made, "report", "--lines", "f"), run(made, "deopts")):
        lines = output.splitlines()
        caret = next(index for index, line in enumerate(lines) if "^" in line)
        assert lines[caret - 1][lines[caret].index("^") :].startswith("field;")
        assert max(map(len, lines)) < 150
    assert re.search(r"3 ms +1:10001 │ ….*hot\(1\)", run(made, "report", "--lines", "f"))


def test_source_that_was_not_saved_is_read_from_disk_or_done_without(run, tmp_path):
    path = tmp_path / "work.py"
    made = Sketch().run_for(2, js("work", 2, file=str(path), kind=Kind.PYTHON))
    assert "neither in the profile nor" in run(made, "report", "--lines", "work")
    path.write_text("def work():\n    spin()\n\ndef other():\n    pass\n")
    output = run(made, "report", "--lines", "work")
    assert re.search(r"2 ms +2 │     spin\(\)\n\nThe source was read from disk", output)


@pytest.mark.parametrize("view", [*VIEWS, ("--lines", "<b>")])
def test_names_stay_text(run, view):
    name = "a\x1b[2J\n\u202e\ud800<b>😀" + "x" * 300
    made = Sketch({name: name}, warnings=[name]).run_for(1, js(name, 1, 1, file=name))
    made.deopt(js(name, 1, 1, file=name), reason=name)
    for output in (run(made, "report", *view), run(made, "deopts")):
        assert r"a\x1b[2J\n\u202e\ud800<b>😀" + "x" * 300 in output
        assert output.replace("\n", "").isprintable()
    assert run(made, "report", *view, "--json")["functions"][0]["name"] == name


NUMBERS = st.none() | st.integers(0, 12)
ANY_FRAME = st.builds(
    js,
    st.sampled_from(["f", "g", ""]),
    NUMBERS,
    NUMBERS,
    start=NUMBERS,
    file=st.sampled_from([APP, None, "/"]),
    owner=st.sampled_from(Owner),
    tier=st.sampled_from([None, "interpreter", "maglev", "new tier"]),
    inlined=st.booleans(),
) | st.sampled_from([IDLE, internal("C", Owner.COMPILER), builtin("H", internal=True), native("n")])
STEPS = st.tuples(
    st.sampled_from([0, MS, "deopt", "compiled"]), st.lists(ANY_FRAME, min_size=1, max_size=4)
)


@given(st.lists(STEPS, max_size=8))
def test_every_view_takes_any_profile(tmp_path_factory, steps):
    made = Sketch({APP: SOURCE}).deopt("f")
    for step, frames in steps:
        if step == "deopt":
            made.deopt(*frames, tier=frames[0].tier)
        elif step == "compiled":
            made.compiled(frames[0])
        else:
            made.run_for(1, *frames, weight_ns=step)
    path = str(made.save(tmp_path_factory.getbasetemp() / "any.truestack"))
    for command in [("deopts",), ("report", "--lines", "f"), *(("report", *v) for v in VIEWS)]:
        for form in ([], ["--json"]):
            result = CliRunner().invoke(commands, [*command, path, *form], catch_exceptions=False)
            assert (result.exit_code, result.stderr) == (0, "")


def test_deep_recursion_stays_short(run):
    made = Sketch().run_for(1, "main", *["down"] * 10_000)
    assert run(made, "report", "--top-down").endswith("↳ down  /app/app.js:1  recursive\n")
    made = Sketch()
    for depth in range(1, 300):
        made.run_for(1, *["even", "odd"] * depth, "leaf")
    assert max(map(len, run(made, "report", "--top-down", "--min-percent", "0").split("\n"))) < 200


def test_only_a_terminal_shortens_chains_of_the_runtime_s_calls(run, tmp_path):
    loader = [js(f"load{i}", file="node:loader", owner=Owner.RUNTIME) for i in range(6)]
    made = Sketch().run_for(1, *loader, "main")
    shown = on_a_terminal("report", made.save(tmp_path / "p"), "--top-down", NO_COLOR="1")
    assert re.findall(r"load\d|\d more in the runtime", shown) == [
        "load0",
        "4 more in the runtime",
        "load5",
    ]
    assert len(re.findall(r"load\d", run(made, "report", "--top-down"))) == 6


def test_a_terminal_gets_colour_and_lines_that_fit(tmp_path):
    made = program()
    for index in range(30):
        made.run_for(40, js(f"漢字{index}" * 20, file="/deep" * 30 + "/file.js"))
    path = made.save(tmp_path / "p")
    assert "\x1b[" in on_a_terminal("report", path)
    summary = on_a_terminal("report", path, NO_COLOR="1")
    assert len(summary.splitlines()) <= 24
    assert "file.js:1" in summary
    for arguments in (("report", "--top-down"), ("report", "--lines", "top"), ("deopts",)):
        summary += on_a_terminal(*arguments, path, NO_COLOR="1")
    assert "\x1b" not in summary
    assert max(map(cell_len, summary.splitlines())) <= 80


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_closed_pipe_is_quiet(tmp_path, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*TRUESTACK, "report", program().save(tmp_path / "p"), *options]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.stderr == b""


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--lines", "laef"), 1, "did you mean 'leaf'"),
        (("--thread", "7"), 1, "100 'node', 101 'worker'"),
        (("--time", "5-"), 1, "samples from 0 to 0.20 s"),
        (("--time", "3-1"), 2, "does not end after it starts"),
        (("--top-down", "--bottom-up"), 2, "choose one"),
    ],
)
def test_mistakes_are_explained(tmp_path, options, status, message):
    program().save(tmp_path / "profile.truestack")
    assert message in truestack("report", *options, status=status, cwd=tmp_path).stderr


@pytest.mark.parametrize("command", ["export p -f folded", "view p --no-open", "diff p p"])
def test_filters_that_leave_no_sample_are_pointed_out(tmp_path, command):
    program().save(tmp_path / "p")
    done = truestack(*command.split(), "--focus", "laef", cwd=tmp_path)
    assert "no sample passes these filters" in done.stderr


@pytest.mark.parametrize("command", ["import p", "merge p", "view p --no-open", "diff p p"])
def test_a_dash_never_becomes_a_file(tmp_path, command):
    program().save(tmp_path / "p")
    done = truestack(*command.split(), "-o", "-", status=2, cwd=tmp_path)
    assert "give a file name" in done.stderr


@pytest.mark.parametrize("command", ["report p --min-percent nan", "record -d nan -- true"])
def test_nan_is_no_number(tmp_path, command):
    program().save(tmp_path / "p")
    assert "not a number" in truestack(*command.split(), status=None, cwd=tmp_path).stderr
