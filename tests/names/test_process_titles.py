import json

import pytest
from click.testing import CliRunner

from tests.support.profiles import Sketch, js
from truestack.analysis.joining import join_windows
from truestack.analysis.selection import Selection, select
from truestack.cli.main import truestack as commands
from truestack.model.frames import Owner
from truestack.model.profile import Process, Thread
from truestack.pipeline.process_titles import command_title, with_scripts


@pytest.mark.parametrize(
    ("command", "name", "title"),
    [
        ("/usr/bin/node|--max-old-space-size=9|/app/server.js|--key=x", "node", "node server.js"),
        ("node|-r|./setup.js|--import|tsx|src/main.ts", "MainThread", "node main.ts"),
        ("node|/app/node_modules/yaml/dist/cli.js", "node", "node yaml/dist/cli.js"),
        ("node|-e|login('secret')|x.js", "node", None),
        ("node|--eval=1|x.js", "node", None),
        ("deno|run|-A|main.ts", "deno", "deno main.ts"),
        ("python3.13|-X|perf|-m|http.server", "python3.13", "python3.13 http.server"),
        ("java|-cp|a.jar|com.example.Main", "java", "java com.example.Main"),
        ("/bin/sh|-c|curl -u me:secret", "sh", None),
        ("psql|postgres://me:secret@db", "psql", None),
        ("/usr/lib/chromium/chromium --type=renderer --key=x", "chromium", "chromium renderer"),
        ("npm install", "node", "npm install"),
        ("PM2 v6: God Daemon (/root/.pm2)", "node", "PM2 v6: God Daemon (/root/.pm2)"),
        ("/usr/bin/sleep", "sleep", None),
    ],
)
def test_a_command_gives_its_script_and_no_other_argument(command, name, title):
    assert command_title(command.split("|"), name) == title


def test_a_worker_goes_by_the_script_in_which_its_time_enters():
    pool = js("run", file="/app/node_modules/pool/entry.js", owner=Owner.DEPENDENCY)
    made = Sketch().run_for(5, js("main", file="/app/main.js"), "leaf")
    hashing, named, foreign = (
        made.thread(100, tid, name) for tid, name in [(1, "WorkerThread"), (2, "zip"), (3, "node")]
    )
    made.run_for(9, pool, js("hash", file="/app/hash.js"), "leaf", thread=hashing)
    made.run_for(20, pool, thread=hashing).run_for(3, "leaf", thread=hashing)
    made.run_for(1, "leaf", thread=named)
    made.run_for(30, pool, thread=foreign).run_for(1, "leaf", thread=foreign)
    profile = with_scripts(made.build())
    titles = [each.title for each in profile.threads]
    assert titles == [None, "worker hash.js", "zip app.js", "worker entry.js"]
    assert profile.processes[0].title == "node main.js"
    assert len(select(profile, Selection(threads=["hash.js"])).samples) == 32


def family(title):
    made = Sketch().run_for(2, "main")
    child = made.builder.add_process(Process(200, "node", title=title, parent=100))
    return made.run_for(3, "work", thread=made.builder.add_thread(Thread(child, 200, "node")))


def test_a_fork_that_was_gone_before_it_was_asked_goes_by_its_parent():
    made = family(None)
    made.builder.processes[0] = Process(100, "node", title="node bundle.js")
    assert [each.title for each in with_scripts(made.build()).processes] == ["node bundle.js"] * 2


def test_a_process_that_takes_a_title_stays_one():
    joint = join_windows([family(each).build() for each in ("node job.js", "mailer", None)])
    assert [each.label for each in joint.processes] == ["node", "mailer"]


def test_reports_show_and_take_titles(tmp_path):
    path = str(family("node job.js").save(tmp_path / "p"))

    def report(*options):
        return CliRunner().invoke(commands, ["report", path, *options]).output

    assert "node job.js [200] 60%" in report()
    assert "node job.js 200, child of 100" in report("--by", "process")
    (group,) = json.loads(report("--by", "process", "--json", "--process", "job.js"))["groups"]
    shown = group["process"], group["process_title"], group["parent_pid"]
    assert shown == ("node", "node job.js", 100)
