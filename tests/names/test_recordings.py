"""Titles of a real program: minified TypeScript with a source map, a worker and two children."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.names import suggestions
from tests.support import machine
from tests.support.command import truestack
from tests.support.recording import NODE_PROGRAMS, environment, line_of, record

PROGRAMS = Path(__file__).parent / "programs"
SERVER = PROGRAMS / "server.ts"
HANDLER, CALLBACK = "GET /tenant/:id handler", "filter callback in dedupe"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("titles")
    esbuild = machine.npm_package("esbuild") / "bin/esbuild"
    options = ["--minify", "--sourcemap", "--format=cjs", f"--outfile={folder}/server.cjs"]
    subprocess.run([esbuild, SERVER, *options], check=True, capture_output=True)
    files = {"CLOCK": str(NODE_PROGRAMS / "clock.js"), "JOB": str(PROGRAMS / "job.js")}
    return folder, environment(machine.node(), **files)


@pytest.fixture(scope="module")
def recording(program):
    folder, env = program
    return record(folder, machine.node(), "server.cjs", env=env)


def test_titles_come_through_the_map_and_names_stay(recording):
    rows = {row["title"]: row for row in recording.report["functions"]}
    for title, text in [(HANDLER, "app.get("), (CALLBACK, "rows.filter(")]:
        row = rows[title]
        assert (row["name"], row["file"]) == ("(anonymous)", str(SERVER))
        assert row["line"] == line_of(SERVER, text)
    assert any(title and title.startswith("top level of server.") for title in rows)


@pytest.mark.parametrize("form", ["jsonl", "folded", "speedscope", "cpuprofile", "firefox"])
def test_exports_have_titles_without_the_source(recording, form):
    main = min(recording.stacks, key=lambda each: HANDLER not in str(each.frames)).tid
    options = ["-f", form, "--no-source", "--thread", main, "-o", "-"]
    assert HANDLER in recording.output("export", *options)


def test_a_place_names_the_function_that_is_there(recording):
    place = f"server.ts:{line_of(SERVER, 'app.get(')}"
    assert recording.output("report", "--lines", place).startswith(HANDLER)
    assert CALLBACK in recording.output("report", "--top-down", "--focus", place)


def test_processes_and_workers_go_by_script_title_and_parent(recording):
    groups = json.loads(recording.output("report", "--json", "--by", "thread"))["groups"]
    (server,) = {row["pid"] for row in groups if row["thread_title"]}
    processes = {(row["process_title"], row["parent_pid"]) for row in groups}
    # A recorder that comes late has only the samples to go by, and those are mapped.
    assert processes & {("node server.cjs", None), ("node server.ts", None)}
    assert processes >= {("node job.js", server), ("mailer", server)}
    assert {row["thread_title"] for row in groups} == {None, "worker job.js"}
    assert b"swordfish" not in recording.output("export", "-f", "jsonl", "-o", "-").encode()


def test_every_suggested_function_opens(recording):
    listing = recording.output("report", "--lines", "(anonymous)")
    found = suggestions.suggested(f"{recording.result.stderr}\n{listing}")
    of_functions = [each for each in found if "--lines" in each]
    assert len(of_functions) > 2
    for each in of_functions:
        suggestions.follow(recording.path, each)


@pytest.mark.exhaustive
def test_a_cpuprofile_gets_titles_from_the_files_on_disk(program):
    folder, env = program
    command = [machine.node(), "--cpu-prof", "--cpu-prof-dir=profiles", "server.cjs"]
    subprocess.run(command, cwd=folder, env=env, check=True)
    rows = json.loads(truestack("report", folder / "profiles", "--json").stdout)["functions"]
    assert {HANDLER, "top level of job.js"} <= {row["title"] for row in rows}


def test_a_running_process_is_known_by_the_title_that_it_set(tmp_path):
    script = "process.title = 'the mailer of the shop'; console.log(); for (;;);"
    command = [machine.node(), "-e", script, *["padding"] * 30]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            truestack("record", "-p", process.pid, "--duration", "0.5", "-o", tmp_path / "p")
        finally:
            process.kill()
    assert truestack("report", tmp_path / "p").stdout.startswith("'the mailer of the shop'\n")
    by_process = truestack("report", tmp_path / "p", "--by", "process").stdout
    assert f"the mailer of the shop {process.pid}" in by_process
