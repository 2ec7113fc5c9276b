"""`top` as a user meets it: in tmux, under a shell, on a real Node."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import TRUESTACK, truestack
from tests.support.tmux import Tmux, until

SPIN = Path(__file__).with_name("spin.js")
TOP = (*TRUESTACK, "top", "--interval", 0.2)
ROW = r"^ +[\d.]+% +[\d.]+% .*\b{}\b"
# Has the shell read the terminal's modes before and after, as its line editor changes them.
WATCHED = 'stty -g >before; "$@"; echo $? >status; stty -g >after'


@pytest.fixture
def tmux(tmp_path, tmp_path_factory):
    if machine.refusal("perf"):
        machine.require_sampler("ptrace")
    terminal = Tmux(tmp_path, tmp_path_factory.mktemp("t") / "s")
    yield terminal
    terminal.close()


@pytest.fixture
def running(tmp_path):
    command = [machine.node(), SPIN]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert "ready" in process.stdout.readline()
        yield process
        process.kill()


def start(tmux, *arguments, shows="burn"):
    # The trap keeps this shell alive through Ctrl-C, and its children do not inherit it.
    tmux.start("sh", "-c", f"trap : INT; {WATCHED}", "sh", *TOP, *arguments)
    if shows:
        tmux.shows(ROW.format(shows))


def launch(tmux, *arguments):
    start(tmux, "--", machine.node(), SPIN, *arguments)


def line_of(path):
    return until(lambda: path.exists() and (text := path.read_text()).endswith("\n") and text)


def pids(folder):
    """The program's, and its parent's."""
    return map(int, line_of(folder / "pid").split())


def status_once_restored(tmux, folder):
    assert line_of(folder / "after") == line_of(folder / "before")
    until(lambda: (tmux.has("alternate_on"), tmux.has("cursor_flag")) == ("0", "1"), tmux.screen)
    assert "Traceback" not in tmux.scrollback()
    return int(line_of(folder / "status"))


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def tell(tmux, line):
    tmux.press("o")
    tmux.shows("go to the program")
    tmux.press(line, "Enter")


def assert_unharmed(process):
    assert process.communicate("exit 5\n")[0] == "last words\n"
    assert process.returncode == 5


def test_a_session_with_every_key(tmux, tmp_path):
    launch(tmux, "worker")
    pid, _ = pids(tmp_path)
    tmux.shows(r"^Stacks +[\d.]+% whole · [\d.]+% sure")
    tmux.shows(r"^Output +ready, on a terminal: true")
    tmux.shows(ROW.format("workerLoop"))

    tmux.press("t")
    tmux.shows(rf"%    \S+ {pid} +burn")
    tmux.press("p")
    tmux.shows(r"(?s)^PAUSED.*p resume")
    lines = tmux.screen().splitlines()
    rows = lines[next(i for i, line in enumerate(lines) if line.endswith("%  all")) :]
    steps = next(i for i, row in enumerate(rows) if re.search(rf"%    \S+ {pid} ", row))
    tmux.press(*["Down"] * steps, "Enter")
    tmux.shows(rf"only thread \S+ {pid}")
    # The heading is drawn first. The table is paused, so only the choice can remove this row.
    until(lambda: "workerLoop" not in tmux.screen(), tmux.screen)

    tmux.press("p")
    tmux.shows(r"\A(?!PAUSED)(.|\n)*function\n.*\bburn\b")
    tmux.press("Enter")
    tmux.shows(r"burn .*\n.*↳ outerCaller")
    tmux.press("s")
    tmux.shows("▾total")

    tmux.press("w")
    saved = tmp_path / tmux.shows(r"^saved (top-\S+\.truestack)")[1]
    report = json.loads(truestack("report", saved, "--json", "--by", "process").stdout)
    assert {"burn", "workerLoop"} <= {function["name"] for function in report["functions"]}
    assert [group["pid"] for group in report["groups"]] == [pid]

    tmux.press("q")
    assert status_once_restored(tmux, tmp_path) == 0
    assert state_of(pid) == "Z"
    until(lambda: f"saved {saved.name}" in tmux.scrollback())


def test_the_program_has_its_input_its_output_and_its_status(tmux, tmp_path):
    launch(tmux)
    tmux.run("resize-window", "-x", 100, "-y", 30)
    tmux.shows(r"q end program")
    tell(tmux, "quiet")
    until(lambda: tmux.press("ask", "Enter") or "ask in 100 columns" in tmux.screen(), tmux.screen)
    tmux.press("exit 7", "Enter")
    assert status_once_restored(tmux, tmp_path) == 7
    in_order = r"(?s)\nready.*did quiet.*last words\n.*exit status 7"
    until(lambda: re.search(in_order, tmux.scrollback()), tmux.scrollback)


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_an_attached_process_is_left_unharmed(tmux, tmp_path, running, sampler):
    machine.require_sampler(sampler)
    start(tmux, "-p", running.pid, "--sampler", sampler)
    tmux.press("C-c")
    assert status_once_restored(tmux, tmp_path) == 0
    assert_unharmed(running)


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_to_us_restores_the_terminal(tmux, tmp_path, running, number):
    tmux.start("sh", "-c", WATCHED, "sh", "sh", "-c", 'echo $$ >ours; exec "$@"', "sh", *TOP,
               "-p", running.pid, "-o", "out")  # fmt: skip
    tmux.shows(ROW.format("burn"))
    os.kill(int(line_of(tmp_path / "ours")), number)
    assert status_once_restored(tmux, tmp_path) == 0
    assert "burn" in truestack("report", tmp_path / "out").stdout
    assert_unharmed(running)


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_program(tmux, tmp_path, number):
    launch(tmux)
    _, ours = pids(tmp_path)
    tmux.press("C-c") if number == signal.SIGINT else os.kill(ours, number)
    assert status_once_restored(tmux, tmp_path) == 128 + number


@pytest.mark.exhaustive
def test_a_program_that_will_not_leave_gets_the_terminal(tmux, tmp_path):
    launch(tmux)
    tell(tmux, "stubborn")
    tmux.shows("did stubborn")
    tmux.press("C-c")
    tmux.shows("waiting for the program")
    tmux.press("exit 3", "Enter")
    assert status_once_restored(tmux, tmp_path) == 3
    tmux.shows("last words")
    assert tmux.scrollback().count("not leaving") == 1


@pytest.mark.exhaustive
def test_ctrl_z_stops_the_job_and_fg_brings_the_table_back(tmux, tmp_path):
    tmux.start(*TOP, "--", machine.node(), SPIN)
    tmux.shows(ROW.format("burn"))
    pid, _ = pids(tmp_path)
    tmux.press("C-z")
    tmux.shows("Stopped")
    until(lambda: state_of(pid) in "Tt")
    assert tmux.has("alternate_on") == "0"
    tmux.start("fg")
    tmux.shows(ROW.format("burn"))
    tmux.press("s")
    tmux.shows("▾total")


@pytest.mark.exhaustive
def test_a_closed_terminal_ends_both(tmux, tmp_path):
    launch(tmux)
    pid, ours = pids(tmp_path)
    tmux.close()
    until(lambda: state_of(pid) == state_of(ours) == "Z")


@pytest.mark.exhaustive
def test_the_program_can_write_on_when_we_are_killed(tmux, tmp_path):
    script = "echo $$ $PPID >pid; until [ -e go ]; do sleep 0.1; done; echo still here"
    start(tmux, "--", "sh", "-c", script, shows=None)
    tmux.shows("q end program")
    _, ours = pids(tmp_path)
    os.kill(ours, signal.SIGKILL)
    line_of(tmp_path / "status")
    (tmp_path / "go").touch()
    tmux.shows(r"(?<!echo )still here")


@pytest.mark.exhaustive
def test_redirected_streams_stay_the_programs(tmux, tmp_path):
    (tmp_path / "in").write_text("hello\n")
    tmux.start(*TOP, "--", machine.node(), SPIN, then="<in >out; echo $? >status")
    tmux.shows(ROW.format("burn"))
    tmux.press("q")
    assert line_of(tmp_path / "status") == "0\n"
    expected = "\x1b[31mready\x1b[0m, on a terminal: false\ndid hello in undefined columns\n"
    assert (tmp_path / "out").read_text() == expected


@pytest.mark.exhaustive
def test_names_and_output_cannot_act_on_the_terminal(tmux, tmp_path):
    program = r"""
        const name = '\x1b]2;taken\x07[b]<u>', { [name]: spin } = {
          [name]() { for (let i = 0; i < 1e7; i++); } };
        eval(`setInterval(function hot() { for (let i = 0; i < 1e7; i++); spin(); }, 9)`);
        process.title = name;
        console.log('\x1b]2;taken\x07\x9b2J[b]said');"""
    (tmp_path / "\x1b]2;taken\x07.js").write_text(program)
    (tmp_path / "main.js").write_text(r"require('./\x1b]2;taken\x07.js')")
    start(tmux, "--", machine.node(), "main.js", shows="taken")
    tmux.shows(re.escape(r"\x1b]2;taken\x07"))
    tmux.shows(re.escape(r"\x9b2J[b]said"))
    tmux.press("t")
    tmux.shows("process and thread")
    assert tmux.has("pane_title") != "taken"


@pytest.mark.exhaustive
def test_a_window_may_shrink_to_nothing_and_grow_again(tmux, running):
    start(tmux, "-p", running.pid)
    tmux.run("resize-window", "-x", 30, "-y", 2)
    tmux.shows(r"\A.*function\n.*burn.*\n\Z")
    tmux.run("resize-window", "-x", 1, "-y", 1)
    tmux.run("resize-window", "-x", 140, "-y", 40)
    tmux.shows(r"\A(.*\n){39}q quit.*a all time\n\Z")


@pytest.mark.exhaustive
def test_a_command_that_is_not_found(tmux, tmp_path):
    start(tmux, "--", "no-such-program", shows=None)
    assert status_once_restored(tmux, tmp_path) == 127
    tmux.shows("cannot run 'no-such-program': command not found")


@pytest.mark.exhaustive
def test_a_flood_keeps_its_end_and_a_daemon_keeps_its_terminal(tmux, tmp_path):
    daemon = "for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done; echo $((6 * 7)) daemon"
    start(tmux, "--", "sh", "-c", f"seq 400000; ({daemon}) &", shows=None)
    assert status_once_restored(tmux, tmp_path) == 0
    (tmp_path / "go").touch()
    tmux.shows("42 daemon")
    until(lambda: "\n399999\n400000\n" in tmux.scrollback())


@pytest.mark.exhaustive
def test_a_failure_of_the_table_restores_the_terminal(tmux, tmp_path, running):
    broken = (
        "from truestack.views.live import tables; tables.print_functions = None;"
        "from truestack.cli.main import main; main()"
    )
    tmux.start("sh", "-c", WATCHED, "sh", sys.executable, "-c", broken, "top", "-p", running.pid)
    assert status_once_restored(tmux, tmp_path) == 125
    tmux.shows("the table failed: a bug in truestack")
    assert_unharmed(running)
