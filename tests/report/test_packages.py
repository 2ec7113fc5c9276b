"""`--by package`, on made-up profiles."""

import io
import json

import truestack
from tests.support.command import truestack as command
from tests.support.modules import COMPILE, ENTRY, REQUIRE, dependency, node, top_level
from tests.support.profiles import Sketch
from truestack.analysis.explanation import explain
from truestack.analysis.loads import load_tree
from truestack.analysis.packages import package_costs
from truestack.model.metrics import Metric
from truestack.views.terminal.packages import print_packages
from truestack.views.terminal.screen import Screen
from truestack.views.terminal.summary_table import print_rows
from truestack.views.terminal.wording import Scale

MAIN = (*ENTRY, top_level("/app/app.js"))
PAD, ZIP, TAR = (top_level(f"/app/node_modules/{name}/a.js") for name in ("pad", "zip", "tar"))


def program():
    made = Sketch().run_for(20, *MAIN, *REQUIRE, COMPILE).compiled(PAD, "interpreter")
    made.run_for(10, *MAIN, *REQUIRE, PAD, *REQUIRE, ZIP).run_for(5, *MAIN, *REQUIRE, TAR)
    return made.run_for(40, *MAIN, "save", dependency("deflate", "zip")).run_for(25, *MAIN, "work")


def printed(profile, min_share=0.0):
    out = io.StringIO()
    rows, loads = package_costs(profile), load_tree(profile)
    print_packages(rows, loads, Scale.of(profile), Screen(out), min_share)
    return out.getvalue()


def test_the_table_and_the_tree():
    assert printed(program().build()).splitlines() == [
        "    self           total     load  By package",
        "   50 ms  50.0%    50 ms    10 ms  zip  80% in deflate · 80% under save",
        "   20 ms  20.0%    30 ms    20 ms  pad  100% in a.js · 100% under app.js",
        "    5 ms   5.0%     5 ms     5 ms  tar  100% in a.js · 100% under app.js",
        "   25 ms  25.0%                    (no package)",
        "",
        "    time  total     self  Loading, each importer above what it loaded",
        "   35 ms  35.0%           /app/app.js",
        "   30 ms  30.0%    20 ms  ├─ pad",
        "   10 ms  10.0%    10 ms  │  └─ zip",
        "    5 ms   5.0%     5 ms  └─ tar",
    ]
    assert "Not shown: 1 package and 1 load below 8%" in printed(program().build(), 0.08)


def test_a_narrow_terminal_keeps_the_caller_of_a_package():
    made = Sketch().run_for(9, "main", "long" * 9)
    for name in "abcdefghijklmnopqrstuvwxyz":
        made.run_for(2, "main", "slowQuery", dependency(name, "sql", unsure="why"), COMPILE)
    profile, out = made.build(), io.StringIO()
    screen = Screen(out)
    screen.width = 80
    print_rows(explain(profile).rows, Scale.of(profile), "time", screen)
    assert "sql  unsure  100% in (compiler) · under slowQuery\n" in out.getvalue()


def test_an_es_modules_importer_is_the_first_earlier_one_that_names_it():
    app, view = top_level("/app/app.js"), top_level("/app/ui/view.js")
    sources = {
        "/app/app.js": "import { a } from './ui/view.js'; await import(name);",
        "/app/ui/view.js": 'import "../app.js"; export * from "pad/deep.js"',
        PAD.function.file: "import('zip')",
        ZIP.function.file: "import 'pad'",
    }
    made = Sketch(sources)
    for module in (app, view, PAD, ZIP, TAR):
        made.compiled(module, "interpreter")
    run = node("esm/module_job", "run")
    rows = load_tree(made.run_for(3, run, ZIP).run_for(1, run, TAR).build())
    assert [(row.depth, row.name) for row in rows] == [
        *enumerate(["/app/app.js", "/app/ui/view.js", "pad", "zip"]),
        (0, "tar"),
    ]


def test_json_has_packages_groups_and_loads(tmp_path):
    found = json.loads(
        command("report", program().save(tmp_path / "p"), "--by", "package", "--json").stdout
    )
    times = [(x["name"], x["self_ms"], x["total_ms"], x["load_ms"]) for x in found["packages"]]
    assert times == [("zip", 50, 50, 10), ("pad", 20, 30, 20), ("tar", 5, 5, 5)]
    groups = {row["value"]: row["samples"] for row in found["groups"]}
    assert groups == {"zip": 50, None: 25, "pad": 20, "tar": 5}
    assert [row["parent"] for row in found["loads"]] == [None, 0, 1, 0]


def test_the_importer_is_not_the_hottest_code_for_what_it_loaded(tmp_path):
    made = Sketch().run_for(90, *MAIN, *REQUIRE, COMPILE).run_for(10, *MAIN, "work")
    found = json.loads(command("report", made.save(tmp_path / "p"), "--json").stdout)
    assert [x["function"] for x in found["findings"] if x["code"] == "hottest"] == ["work"]


def test_the_api_follows_filters_and_metrics(tmp_path):
    made = program().run_for(2, dependency("f", "tar"), metric=Metric.ALLOCATED, weight_ns=512)
    profile = truestack.load(made.save(tmp_path / "p"))
    assert list(profile.filter(focus="save").packages()["self_ms"]) == [40]
    assert list(profile.filter(metric="allocated").packages()["self_bytes"]) == [1024]
    assert list(profile.loads()["package"]) == [None, "pad", "zip", "tar"]
