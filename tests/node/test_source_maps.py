"""Original names, files and lines, through the tools that really write source maps."""

import shutil

import pytest

from tests.support import machine
from tests.support.recording import (
    NODE_PROGRAMS,
    assert_share,
    environment,
    line_of,
    record,
    run_plainly,
)

# Code is then optimized at the same point of the program, however busy the machine is.
STEADY = "--no-concurrent-recompilation"


@pytest.fixture
def node():
    return machine.node(22)


@pytest.fixture
def project(tmp_path):
    shutil.copytree(NODE_PROGRAMS / "typescript", tmp_path / "src")
    return tmp_path


def build(project, *command):
    result = run_plainly(*command, cwd=project, env=environment(machine.node(22)))
    assert result.returncode == 0, result.stdout + result.stderr


def esbuild(project, *options):
    tool = machine.npm_package("esbuild") / "bin" / "esbuild"
    build(project, tool, "src/main.ts", "--bundle", "--outfile=out/main.js", *options)


def assert_original(recording, project):
    main, geometry = project / "src/main.ts", project / "src/geometry.ts"
    for name in ("weigh", "scatter"):
        expected = [
            ("measure", str(main), line_of(main, f"// calls {name}")),
            (name, str(geometry), line_of(geometry, f"// {name}")),
        ]
        optimized = [
            stack
            for stack in recording.through(name)
            if {frame["tier"] for frame in stack.script[-2:]} == {"turbofan"}
        ]

        def original(stack, expected=expected):
            return [(f["name"], f["file"], f["line"]) for f in stack.script[-2:]] == expected

        assert_share(optimized, original, 0.85)

    line = line_of(geometry, "// check")
    column = geometry.read_text().split("\n")[line - 1].index(".x") + 2
    checks = [
        site["stack"][0] for site in recording.deopts["deopts"] if site["reason"] == "wrong map"
    ]
    found = [(each["name"], each["file"], each["line"], each["column"]) for each in checks]
    assert ("weigh", str(geometry), line, column) in found
    assert recording.warnings("map") == []


def test_tsc(node, project):
    tsc = machine.npm_package("typescript") / "bin" / "tsc"
    options = ["--sourceMap", "--noCheck", "--target", "es2020", "--module", "commonjs"]
    build(project, node, tsc, "src/main.ts", "--outDir", "out", *options)
    recording = record(project, node, STEADY, "out/main.js")
    assert_original(recording, project)
    assert "let total: Total" in recording.output("report", "--lines", "weigh")


@pytest.mark.parametrize("kind", ["linked", "inline"])
def test_a_minified_bundle_on_one_line(node, project, kind):
    esbuild(project, "--minify", f"--sourcemap={kind}")
    assert "weigh" not in (project / "out/main.js").read_text().split("\n")[0]
    assert_original(record(project, node, STEADY, "out/main.js"), project)


@pytest.mark.parametrize("form", ["cjs", "iife"])
def test_the_top_level_of_a_bundle_is_in_the_file_that_it_came_from(node, project, form):
    esbuild(project, "--minify", "--sourcemap", f"--format={form}")
    stacks = record(project, node, "--max-opt=0", "out/main.js").through("measure")

    def called_from_main(stack):
        caller = stack.script[stack.script_names.index("measure") - 1]
        return caller["file"] == str(project / "src/main.ts") and caller["line"] is not None

    assert_share(stacks, called_from_main, 0.95)


def test_typescript_that_node_runs_itself_is_shown_with_its_types(tmp_path):
    line = "function add(sum: number): number { while (sum < 2e8) sum++; return sum; }"
    (tmp_path / "main.ts").write_text(f"{line}\nadd(0);\n")
    recording = record(tmp_path, machine.node(26), "main.ts")
    assert line in recording.output("report", "--lines", "add")


def test_a_bundle_minified_again_by_terser(node, project):
    esbuild(project, "--sourcemap=inline")
    terser = machine.npm_package("terser") / "bin" / "terser"
    maps = ["--source-map", "content=inline,url=small.js.map"]
    build(project, node, terser, "out/main.js", "--mangle", *maps, "-o", "out/small.js")
    assert_original(record(project, node, STEADY, "out/small.js"), project)


def test_tsx(node, project):
    tsx = machine.npm_package("tsx") / "dist" / "cli.mjs"
    env = environment(node, TSX_DISABLE_CACHE="1", TMPDIR=str(project))
    assert_original(record(project, node, tsx, STEADY, "src/main.ts", env=env), project)


def test_jest(node, tmp_path):
    jest = machine.npm_package("jest") / "bin" / "jest.js"
    options = ["--rootDir", NODE_PROGRAMS / "jest", "--cacheDirectory", tmp_path, "--no-watchman"]
    recording = record(tmp_path, node, jest, *options, cwd=NODE_PROGRAMS / "jest")
    source = NODE_PROGRAMS / "jest" / "digest.js"
    loop = (str(source), line_of(source, "// digest"))
    frames = [(stack, stack.frame("digest")) for stack in recording.through("digest")]
    optimized = [stack for stack, frame in frames if frame["tier"] == "turbofan"]
    assert_share(
        optimized, lambda s: (s.frame("digest")["file"], s.frame("digest")["line"]) == loop, 0.9
    )


@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_a_bad_map_gives_generated_positions_and_one_warning(node, project, damage):
    esbuild(project, "--sourcemap=linked")
    bundle, source_map = project / "out/main.js", project / "out/main.js.map"
    if damage == "missing":
        source_map.unlink()
    else:
        source_map.write_bytes(source_map.read_bytes()[:200])
    recording = record(project, node, STEADY, bundle)

    def generated(stack):
        frame = stack.frame("weigh")
        return frame["file"] == str(bundle) and frame["line"] == line_of(bundle, "* 31")

    assert_share(recording.through("weigh"), generated, 0.7)
    assert len(recording.warnings("main.js")) == 1


def test_a_dependency_without_its_map_is_no_cause_for_a_warning(node, project):
    esbuild(project, "--sourcemap=linked")
    (project / "out/main.js.map").unlink()
    (project / "node_modules").mkdir()
    bundle = (project / "out").rename(project / "node_modules/shapes") / "main.js"
    recording = record(project, node, STEADY, bundle)
    assert {stack.frame("weigh")["file"] for stack in recording.through("weigh")} == {str(bundle)}
    assert not recording.warnings("source map")
