"""What is made of Chromium's and Deno's nameless frames, and of the scripts that they fetch."""

import pytest

from tests.support.profiles import Sketch, js, native
from truestack.analysis.explanation import explain
from truestack.analysis.folding import fold
from truestack.analysis.memory_findings import lacks_allocations
from truestack.arch import X86_64
from truestack.model.frames import Owner
from truestack.model.packages import package_in_path
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.runtimes.idleness import is_pool_at_rest
from truestack.runtimes.v8.code import ProcessContext
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.scripts import Scripts
from truestack.symbols.native import unknown_frame

CHROMIUM = "/usr/lib/chromium/chromium"


def run_in(binary):
    made = Sketch()
    made.run_for(5, unknown_frame(binary, 1), js("own"), unknown_frame(binary, 2))
    for offset in range(3, 6):
        made.run_for(30, unknown_frame(binary, 1), unknown_frame(binary, offset))
    return made.build()


@pytest.mark.parametrize("binary", [CHROMIUM, "/usr/bin/deno"])
def test_nameless_frames_are_one_row_and_are_not_shown_above_scripts(binary):
    profile = run_in(binary)
    rows = [(row.file or row.function.name, row.charged.samples) for row in explain(profile).rows]
    assert rows == [("own", 5), (binary, 90)]
    folded = fold(profile)
    roots = {folded.stack(node)[0].function.name for node in folded.samples["stack"]}
    assert roots == {"own", "(runtime)"}
    assert not lacks_allocations(profile)


def test_those_of_another_binary_keep_their_rows():
    profile = run_in("/usr/bin/other")
    assert [row.charged.samples for row in explain(profile).rows] == [5, 30, 30, 30]
    assert lacks_allocations(profile)


@pytest.mark.parametrize(
    ("above", "function", "call", "rests"),
    [
        ([], "pthread_cond_timedwait", "futex", True),
        ([], "ppoll", "ppoll", True),
        ([], "pthread_mutex_lock", "futex", False),
        ([], "fsync", "fsync", False),
        ([js("own")], "pthread_cond_timedwait", "futex", False),
    ],
)
def test_which_of_chromiums_waits_are_for_work(above, function, call, rests):
    frames = [*above, unknown_frame(CHROMIUM, 1), native(function)]
    assert is_pool_at_rest(frames, call, "Compositor") == rests


@pytest.mark.parametrize(
    ("url", "package"),
    [
        ("https://jsr.io/@std/path/1.0.8/join.ts", "@std/path"),
        ("https://deno.land/x/oak@v17.1.0/mod.ts", "oak"),
        ("https://deno.land/std@0.224.0/path/mod.ts", "std"),
        ("/deno-dir/npm/registry.example/@s/a/1.0.0-rc.1/lib/x.js", "@s/a"),
        ("/app/npm/my.app/src/x.js", None),
        ("https://example.org/app.js", None),
    ],
)
def test_what_deno_fetched_is_a_dependency(url, package):
    assert script_owner(url) is (Owner.DEPENDENCY if package else Owner.OWN)
    assert package_in_path(url) == package


def test_a_local_file_is_not_taken_for_the_map_of_a_served_script():
    reports, asked = Reports(SourceTexts()), []
    scripts = Scripts(reports, asked.append)
    isolate = Isolate(ProcessContext(X86_64, reports, lambda _: None, set()), scripts)
    url = "http://localhost/app.js"
    log = f"""v8-version,13,6
code-creation,JS,13,9,0x1000,40,f {url}:1:1,0x2000,*
script-source,1,{url},f()\\n//# sourceMappingURL=app.js.map
code-source-info,0x1000,1,0,3,C0O1,,
"""
    (loaded,) = isolate.feed(log.encode())
    assert loaded.code.frames(0)[0].function.file == url
    scripts.report()
    assert asked == []
    assert "not a local file: app.js.map" in " ".join(reports.warnings)
