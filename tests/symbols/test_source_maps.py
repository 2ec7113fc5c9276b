import base64
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from truestack.errors import FormatError
from truestack.symbols.source_maps import Original, load_source_map
from truestack.symbols.source_text import SourceText

SHAPES = Path(__file__).with_name("programs") / "shapes.ts"
BUILDS = ("tsc", "esbuild", "esbuild-min", "esbuild-inline", "terser")
TRACE_MAPPING = """
const { TraceMap, eachMapping, originalPositionFor } = require(process.argv[1]);
const map = new TraceMap(require("fs").readFileSync(process.argv[2], "utf8"), process.argv[2]);
const rows = [];
eachMapping(map, ({ generatedLine: line, generatedColumn }) => {
  for (const column of [0, generatedColumn, generatedColumn + 1])
    rows.push([line, column, originalPositionFor(map, { line, column })]);
});
console.log(JSON.stringify(rows));
"""


def read_file(path):
    return Path(path).read_bytes() if Path(path).is_file() else None


def load(script):
    return load_source_map(str(script), script.read_text(), read_file)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    shutil.copy(SHAPES, folder)
    node = machine.node()
    tsc = [node, machine.npm_package("typescript") / "bin/tsc", "shapes.ts", "--noCheck"]
    esbuild = [machine.npm_package("esbuild") / "bin/esbuild", "shapes.ts", "--bundle"]
    terser = [node, machine.npm_package("terser") / "bin/terser", "out/shapes.js", "--toplevel"]
    for command in (
        [*tsc, "--sourceMap", "--target", "es2022", "--module", "commonjs", "--outDir", "out"],
        [*esbuild, "--sourcemap", "--outfile=out/esbuild.js"],
        [*esbuild, "--sourcemap", "--minify", "--charset=utf8", "--outfile=out/esbuild-min.js"],
        [*esbuild, "--sourcemap=inline", "--minify", "--outfile=out/esbuild-inline.js"],
        [*terser, "-cm", "--source-map", "content=out/shapes.js.map,url=terser.js.map"],
    ):
        output = ["-o", "out/terser.js"] if "-cm" in command else []
        subprocess.run([*command, *output], cwd=folder, check=True, capture_output=True)
    shutil.copy(folder / "out/shapes.js", folder / "out/tsc.js")
    shutil.copy(folder / "out/shapes.js.map", folder / "out/tsc.js.map")
    return folder


def functions_as_v8_logs_them(script, folder):
    log = folder / "v8.log"
    flags = ["--log-code", "--no-logfile-per-isolate", f"--logfile={log}"]
    subprocess.run([machine.node(), *flags, script], check=True, cwd=folder)
    pattern = rf"^code-creation,(?:[^,]*,){{4}}(.*) {re.escape(str(script))}:(\d+):(\d+),"
    return {
        (name.split(",")[-1], int(line), int(column))
        for name, line, column in re.findall(pattern, log.read_text(), re.MULTILINE)
    }


@pytest.mark.parametrize("build", BUILDS)
def test_every_function_gets_its_original_name_and_line(built, build, tmp_path):
    script = built / f"out/{build}.js"
    source_map = load(script)
    found = set()
    for name, line, column in functions_as_v8_logs_them(script, tmp_path):
        name, original = source_map.function(line, column, name)
        if original and (line, column) != (1, 1) and not name.startswith("<"):
            assert original.file == str(built / "shapes.ts")
            found.add((name.removeprefix("exports."), original.line))
    lines = enumerate(SHAPES.read_text().splitlines(), 1)
    expected = {(mark[1], n) for n, text in lines if (mark := re.search(r" // ?(\S*)$", text))}
    assert expected <= found
    assert {name for name, _ in found - expected} <= {""}


@pytest.mark.parametrize("build", ["tsc", "esbuild-min", "terser"])
def test_positions_equal_those_of_trace_mapping(built, build):
    script = built / f"out/{build}.js"
    oracle = machine.npm_package("@jridgewell/trace-mapping")
    rows = json.loads(
        subprocess.check_output([machine.node(), "-e", TRACE_MAPPING, oracle, f"{script}.map"])
    )
    source_map = load(script)
    assert len(rows) > 500
    for line, column, place in rows:
        expected = place["source"] and (place["source"], place["line"], place["column"] + 1)
        assert source_map.position(line, column + 1) == expected


def linked(fields, *, prefix=b"", files=None, script="x()\n//# sourceMappingURL=a.js.map\n"):
    files = {"/app/dist/a.js.map": prefix + json.dumps(fields).encode(), **(files or {})}
    return load_source_map("/app/dist/a.js", script, files.get)


def plain(source="a.ts", **fields):
    return {"version": 3, "sources": [source], "names": [], "mappings": "AACC", **fields}


@pytest.mark.parametrize(
    ("fields", "file"),
    [
        (plain("../src/a.ts"), "/app/src/a.ts"),
        (plain(sourceRoot="../src"), "/app/src/a.ts"),
        (plain(sourceRoot="/else/"), "/else/a.ts"),
        (plain("/a.ts", sourceRoot="/else"), "/else/a.ts"),
        (plain(sourceRoot="file:///my%20files"), "/my files/a.ts"),
        (plain("file:///my%20files/a.ts", sourceRoot="ignored"), "/my files/a.ts"),
        (plain("webpack://shop/./src/a.ts"), "/app/src/a.ts"),
        (plain("webpack:///./src/gone.ts"), "src/gone.ts"),
        (plain("https://example.org/a.ts"), "https://example.org/a.ts"),
    ],
)
def test_sources_resolve_to_paths(fields, file):
    source_map = linked(fields, files={"/app/src/a.ts": b""})
    assert source_map.position(1, 1) == Original(file, 2, 2)


@pytest.mark.parametrize("prefix", [b")]}'\n", b"\xef\xbb\xbf", b")]}'anything\r\n"])
def test_a_prefix_is_skipped(prefix):
    assert linked(plain(), prefix=prefix).position(1, 9) == ("/app/dist/a.ts", 2, 2)


def test_the_maps_own_copy_of_a_source_comes_before_the_disk():
    on_disk = {"/app/dist/a.ts": b"\xef\xbb\xbfedited"}
    for fields, text in [(plain(sourcesContent=["built"]), "built"), (plain(), "edited")]:
        source_map = linked(fields, files=on_disk)
        assert source_map.text(source_map.position(1, 1).file) == text


def test_an_index_map_shifts_the_columns_of_a_first_line_only():
    sections = [
        {"offset": {"line": 0, "column": 0}, "map": plain()},
        {"offset": {"line": 2, "column": 10}, "map": plain("b.ts", mappings="AAAA;EAEA")},
    ]
    source_map = linked({"version": 3, "sections": sections})
    assert source_map.position(1, 1) == ("/app/dist/a.ts", 2, 2)
    assert source_map.position(3, 10) is None
    assert source_map.position(3, 11) == ("/app/dist/b.ts", 1, 1)
    assert source_map.position(4, 3) == ("/app/dist/b.ts", 3, 1)


@pytest.mark.parametrize("mappings", ["AADA", "AAAD"])
def test_a_place_before_the_start_of_a_source_is_none(mappings):
    assert linked(plain(mappings=mappings)).position(1, 1) is None


@pytest.mark.parametrize(
    ("content", "exists"), [("a\nbc", True), ("a\r\nb", True), ("one line", False)]
)
def test_a_place_that_the_source_lacks_is_none(content, exists):
    source_map = linked(plain(sourcesContent=[content]))
    assert (source_map.existing_position(1, 1) is not None) == exists
    assert (source_map.function(1, 2, "x")[1] is not None) == exists
    far_right = linked(plain(sourcesContent=[content], mappings="AAAoB"))
    assert far_right.existing_position(1, 1) is None


def test_segments_may_come_in_any_order():
    source_map = linked(plain(mappings="IAEA,JADA"))
    assert [source_map.position(1, column).line for column in (1, 4, 5)] == [2, 2, 3]


def test_made_up_code_has_no_position():
    source_map = linked(plain(mappings="AAAA,E;"))
    assert [source_map.position(1, 3), source_map.position(2, 1)] == [None, None]


@pytest.mark.parametrize(
    "comment",
    ["//@ sourceMappingURL={}", "/*# sourceMappingURL={} */", "//# sourceMappingURL={}\r\n}});"],
)
def test_forms_of_the_link(comment):
    inline = base64.b64encode(json.dumps(plain()).encode()).decode()
    encoded = quote(json.dumps(plain(sourcesContent=["a*b"])), safe="*")  # as encodeURIComponent
    inlines = (f"data:text/json;base64,{inline}", f"data:application/json,{encoded}")
    for url in ("a.js.map?v=2", "file:///app/dist/a.js.map", *inlines):
        assert linked(plain(), script="x()\n" + comment.format(url)).position(1, 1).line == 2


@pytest.mark.parametrize(
    "script", ["x()", 'x("//# sourceMappingURL=a.js.map")', "`\n//# sourceMappingURL=a.js.map\n`"]
)
def test_a_mention_is_no_link(script):
    assert linked(plain(), script=script) is None


@pytest.mark.parametrize(
    ("fields", "url", "message"),
    [
        (plain(), "gone.map", "missing: /app/dist/gone.map"),
        (plain(), "https://example.org/a.map", "not a local file"),
        (plain(mappings="AEAA"), "a.js.map", "broken"),
        ({"version": 3}, "a.js.map", "no mappings"),
        ([], "a.js.map", "broken"),
    ],
)
def test_an_unusable_map_is_an_error(fields, url, message):
    with pytest.raises(FormatError, match=message):
        linked(fields, script=f"//# sourceMappingURL={url}")


@given(st.text("ABCDEFgh/+,;!é", max_size=30))
def test_any_mappings_give_positions_or_an_error(mappings):
    try:
        source_map = linked(plain(mappings=mappings, sourcesContent=["a"]))
    except FormatError:
        return
    name, original = source_map.function(1, 2, "x")
    assert name == "x"
    assert original is None or original.file == "/app/dist/a.ts"


@given(st.text("a😀\n", min_size=1), st.data())
def test_columns_count_utf16_units(text, data):
    index = data.draw(st.integers(0, len(text) - 1))
    before = text[:index].split("\n")
    place = (len(before), len(before[-1].encode("utf-16-le")) // 2 + 1)
    assert SourceText(text).place(index) == place
    assert SourceText(text).index(*place) == index
