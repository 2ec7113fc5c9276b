"""Positions are those of the user's file, however the code was loaded."""

import json
import re
import shutil

import pytest

from tests.support import machine
from tests.support.recording import NODE_PROGRAMS, environment, record, run_plainly
from truestack import store

LOADING = NODE_PROGRAMS / "loading"
SPIN = LOADING / "spin.cjs"
# The interpreter has positions on every version.
INTERPRETED = "--max-opt=0"
TYPED = """\
import spin from SPIN; function first(): void { spin(); }
interface Shape {
  sides: number;
}

type Unused = Shape[];
function later(shape: Shape): number {
  const sides: number = shape.sides; spin();
  return sides;
}
""".replace("SPIN", json.dumps(str(SPIN)))
CALLS = "first(); later({ sides: 3 });\n"


def lines_of(text):
    return re.split("\r\n|[\n\r\u2028\u2029]", text)


def load(recording):
    """Also checks that each JavaScript position exists in the text that it is shown with."""
    profile = store.load(recording.path)
    texts = {file: lines_of(text) for file, text in profile.sources.items()}
    for frame in [*profile.frames, *(frame for each in profile.deopts for frame in each.stack)]:
        function = frame.function
        for line, column in (frame[1:3], (function.line, function.column)):
            if function.kind == "js" and line is not None and function.file in texts:
                assert 0 < line <= len(texts[function.file]), frame
                units = len(texts[function.file][line - 1].encode("utf-16-le")) // 2
                assert column is None or 0 < column <= units + 2, frame
    return profile


def call_of_spin(recording, name):
    """The file, line and column at which most samples have a function call `spin`."""
    stacks = [each for each in recording.stacks if name in each.names]
    stacks = [each for each in stacks if "spin" in [frame["name"] for frame in each.below(name)]]
    assert stacks, f"{name} was not sampled"
    frame = max(stacks, key=lambda stack: stack.count).frame(name)
    return frame["file"], frame["line"], frame["column"]


def shown_at(profile, file, line, column):
    units = lines_of(profile.sources[file])[line - 1].encode("utf-16-le")
    return units[2 * (column - 1) :].decode("utf-16-le")


def told_by_error_stack(output):
    rows = [json.loads(line) for line in output.split("\n") if line.startswith('{"name"')]
    return {row["name"]: (row["file"], row["line"], row["column"]) for row in rows}


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_offsets_wrappers_and_source_urls(major, tmp_path):
    flags = (INTERPRETED, "--experimental-vm-modules")
    recording = record(tmp_path, machine.node(major), *flags, LOADING / "ways.cjs")
    expected = told_by_error_stack(recording.result.stdout)
    assert len(expected) == 16
    expected["afterBom"] = (str(tmp_path / "bom.cjs"), 1, 23)
    expected["wrapped"] = (str(tmp_path / "wrapped.js"), 1, 22)
    expected["fromFile"] = (str(tmp_path / "function.js"), 3, 9)
    assert {name: call_of_spin(recording, name) for name in expected} == expected
    profile = load(recording)
    for place in expected.values():
        assert shown_at(profile, *place).startswith("spin();")
    assert profile.sources[str(tmp_path / "page.html")].startswith("<p>")


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_deopts_under_offsets(major, tmp_path):
    (tmp_path / "main.js").write_text("""
        for (const [name, lineOffset, columnOffset] of [['down', 9, 4], ['left', 0, -99]]) {
          const wrapper = '{'.padEnd(-columnOffset);
          require('vm').runInThisContext(`${wrapper}function ${name}(o) { return o.x; }
            function caller(o) { return ${name}(o); }
            %PrepareFunctionForOptimization(${name}); %PrepareFunctionForOptimization(caller);
            caller({ x: 1 }); %OptimizeFunctionOnNextCall(caller); caller({ x: 1 });
            caller({ y: 1, get x() { console.log(new Error().stack); } }); }`,
            { filename: name, lineOffset, columnOffset });
        }""")
    recording = record(tmp_path, machine.node(major), "--allow-natives-syntax", "main.js")
    told = re.findall(r"at (down|left|caller) \((\w+):(\d+):(\d+)\)", recording.result.stdout)
    found = [
        (frame.function.name, frame.function.file, str(frame.line), str(frame.column))
        for deopt in load(recording).deopts
        if deopt.function.name == "caller"
        for frame in deopt.stack
    ]
    assert len(told) == 4
    assert found == told


def assert_typed(recording, path, names=("first", "later")):
    text = path.read_text()
    profile = load(recording)
    for name in names:
        start = text.index(f"function {name}")
        call = text.index("spin();", start)
        line, column = text.count("\n", 0, call) + 1, call - text.rfind("\n", 0, call)
        file, *place = call_of_spin(recording, name)
        # A compiler may turn the call into `(0, module.default)()`, which V8 places at its `()`.
        assert file == str(path)
        assert place in ([line, column], [line, column + len("spin")])
        starts = {each.function.line for each in profile.frames if each.function.name == name}
        assert text.count("\n", 0, start) + 1 in starts
    assert profile.sources[str(path)] == text
    assert not recording.warnings("map")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "node_modules").symlink_to(machine.npm_package("typescript").parent)
    (tmp_path / "main.ts").write_text(TYPED + CALLS)
    options = {"esModuleInterop": True, "isolatedModules": True, "module": "commonjs"}
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    return tmp_path


@pytest.mark.parametrize(("major", "pool"), [(20, "forks"), (26, "vmThreads")])
@pytest.mark.exhaustive
def test_vitest(project, major, pool):
    path = project / "a.test.ts"
    path.write_text(f"{TYPED}test('both', () => {{ {CALLS} }}, 600_000);\n")
    vitest = machine.npm_package("vitest") / "vitest.mjs"
    config = {"cacheDir": "cache", "test": {"globals": True, "pool": pool, "poolOptions": {}}}
    config["test"]["poolOptions"][pool] = {"execArgv": [INTERPRETED] * (pool == "forks")}
    config["test"]["server"] = {"deps": {"external": ["/spin.cjs"]}}
    (project / "vitest.config.mjs").write_text(f"export default {json.dumps(config)}")
    command = (machine.node(major), INTERPRETED, vitest, "run", "--configLoader", "native")
    recording = record(project, *command)
    assert_typed(recording, path)
    stack = next(each for each in recording.stacks if {"later", "spin"} <= set(each.names))
    callback = stack.script[stack.script_names.index("later") - 1]
    assert (callback["file"], callback["line"]) == (str(path), TYPED.count("\n") + 1)


@pytest.mark.exhaustive
def test_ts_jest(project):
    machine.npm_package("ts-jest")
    path = project / "a.test.ts"
    path.write_text(f"{TYPED}test('both', () => {{ {CALLS} }}, 600_000);\n")
    config = {"transform": {r"\.ts$": "ts-jest"}, "cacheDirectory": str(project / "cache")}
    (project / "package.json").write_text(json.dumps({"jest": config}))
    jest = machine.npm_package("jest") / "bin" / "jest.js"
    assert_typed(record(project, machine.node(26), jest, "-i", "--no-watchman"), path)


@pytest.mark.exhaustive
def test_ts_node(project):
    hook = machine.npm_package("ts-node") / "register" / "transpile-only.js"
    recording = record(project, machine.node(20), INTERPRETED, "-r", hook, "main.ts")
    assert_typed(recording, project / "main.ts")


@pytest.mark.exhaustive
def test_babel_register(project):
    path = project / "plain.js"
    path.write_text(
        f"const spin = require({json.dumps(str(SPIN))}); function first() {{ spin(); }}\n\n\n"
        f"function later() {{ let a, b; spin(); }}\n{CALLS}"
    )
    hook = machine.npm_package("@babel/register")
    env = environment(machine.node(22), BABEL_DISABLE_CACHE="1")
    assert_typed(record(project, machine.node(22), INTERPRETED, "-r", hook, path, env=env), path)


@pytest.mark.parametrize(
    ("major", "flags"), [(22, []), (26, []), (24, ["--experimental-transform-types"])]
)
@pytest.mark.exhaustive
def test_typescript_that_node_runs_itself(tmp_path, major, flags):
    path = tmp_path / "my app.mts"
    path.write_text(TYPED + CALLS)
    assert_typed(record(tmp_path, machine.node(major), INTERPRETED, *flags, path), path)


@pytest.mark.exhaustive
def test_typescript_under_deno(tmp_path):
    deno, path = machine.program("deno"), tmp_path / "my app.ts"
    path.write_text(TYPED + CALLS)
    env = environment(deno, DENO_DIR=str(tmp_path / "cache"))
    recording = record(tmp_path, deno, "run", "-A", path, env=env)
    assert_typed(recording, path)
    # Deno imports CommonJS through a module of its own making, which has the same name.
    assert {file for file in load(recording).sources if SPIN.name in file} == {str(SPIN)}
    assert load(recording).sources[str(SPIN)] == SPIN.read_text()


@pytest.mark.parametrize(("types_leave", "line"), [("''", None), ("'\\n'", 3)])
def test_a_loader_without_a_map_gives_lines_only_if_it_kept_them(tmp_path, types_leave, line):
    path = tmp_path / "main.ts"
    path.write_text("type A = number;\n\nfunction later(a: A) { spin(); }\nlater(1);\n")
    (tmp_path / "hook.js").write_text(f"""
        globalThis.spin = require({json.dumps(str(SPIN))});
        require.extensions['.ts'] = (module, file) => module._compile(require('fs')
          .readFileSync(file, 'utf8').replace(/type.*\\n/, {types_leave}).replace(': A', ''), file);
    """)
    recording = record(tmp_path, machine.node(), INTERPRETED, "-r", "./hook.js", path)
    assert call_of_spin(recording, "later") == (str(path), line, None)
    assert len(recording.warnings("without lines")) == (line is None)
    assert load(recording).sources[str(path)] == path.read_text()


@pytest.mark.parametrize(("name", "kind"), [("out.js", "linked"), ("main.ts", "inline")])
@pytest.mark.exhaustive
def test_a_wrapper_around_minified_code_does_not_shift_its_map(tmp_path, name, kind):
    path, node = tmp_path / "main.ts", machine.node(22)
    path.write_text("declare const spin: () => void;\n" + TYPED.partition(";")[2] + CALLS)
    esbuild = machine.npm_package("esbuild") / "bin" / "esbuild"
    options = ("--minify-whitespace", f"--sourcemap={kind}", "--outfile=out.js")
    assert run_plainly(esbuild, path, *options, cwd=tmp_path, env=environment(node)).returncode == 0
    program = f"""globalThis.spin = require({json.dumps(str(SPIN))});
        const filename = require('path').resolve('{name}');
        vm.runInThisContext(require('module').wrap(fs.readFileSync('out.js')), {{ filename }})()"""
    assert_typed(record(tmp_path, node, INTERPRETED, "-e", program), path)


def test_texts_that_share_a_name_each_keep_their_own(tmp_path):
    (tmp_path / "main.js").write_text(f"""
        const prelude = 'const spin = require({json.dumps(str(SPIN))});';
        const code = (name) => `function ${{name}}() {{ /* ${{name}} */ spin(); }} ${{name}}();`;
        for (const [name, above] of [['before', '\\n'], ['after', '\\n\\n\\n']]) {{
          require('fs').writeFileSync('edited.js', prelude + above + code(name));
          require('child_process').execFileSync(process.execPath, ['{INTERPRETED}', 'edited.js']);
        }}
        globalThis.spin = require({json.dumps(str(SPIN))});
        for (const name of ['one', 'two']) require('vm').runInThisContext(code(name), __filename);
    """)
    recording = record(tmp_path, machine.node(), INTERPRETED, "main.js")
    profile = load(recording)
    for name, line in (("before", 2), ("after", 4), ("one", 1), ("two", 1)):
        place = call_of_spin(recording, name)
        assert place[1] == line
        assert shown_at(profile, *place).startswith(f"spin(); }} {name}();")
        assert f"/* {name} */" in recording.output("report", "--lines", name)
    assert profile.sources[str(tmp_path / "main.js")] == (tmp_path / "main.js").read_text()


@pytest.mark.exhaustive
def test_typescript_that_is_edited_while_it_runs_keeps_its_lines(tmp_path):
    path = tmp_path / "main.mts"
    edit = "import fs from 'fs'; fs.writeFileSync(import.meta.filename, '\\n' + SAME);"
    first = "const SAME: string = fs.readFileSync(import.meta.filename, 'utf8');"
    path.write_text(f"{first} {edit} {TYPED}{CALLS}")
    recording = record(tmp_path, machine.node(26), INTERPRETED, path)
    place = call_of_spin(recording, "later")
    assert place == (str(path), 8, 38)
    assert shown_at(load(recording), *place) == "spin();"
    assert not recording.warnings("without lines")


@pytest.mark.exhaustive
def test_the_map_of_a_later_build_is_not_used(tmp_path):
    path, node = tmp_path / "main.ts", machine.node(22)
    esbuild = machine.npm_package("esbuild") / "bin" / "esbuild"
    for name, above in (("old.js", ""), ("out.js", "console.log(1);\n")):
        path.write_text(above + "declare const spin: any;" + TYPED.partition(";")[2] + CALLS)
        build = (esbuild, path, "--sourcemap", "--outfile=out.js")
        assert run_plainly(*build, cwd=tmp_path, env=environment(node)).returncode == 0
        (tmp_path / "out.js").rename(tmp_path / name)
    program = f"""globalThis.spin = require({json.dumps(str(SPIN))});
        vm.runInThisContext(fs.readFileSync('old.js', 'utf8'), path.resolve('out.js'))"""
    recording = record(tmp_path, node, INTERPRETED, "-e", program)
    place = call_of_spin(recording, "later")
    assert place[0] == str(tmp_path / "out.js")
    assert shown_at(load(recording), *place) == "spin();"
    assert len(recording.warnings("its source map is not used")) == 1


@pytest.mark.exhaustive
def test_two_versions_of_node_each_have_their_own_sources(tmp_path):
    nodes = machine.node(22), machine.node(26)
    (tmp_path / "main.js").write_text(
        f"const spin = require({json.dumps(str(SPIN))}), emitter = new (require('events'))();\n"
        "emitter.on('x', spin).emit('x');\n"
        "require('fs').writeFileSync(`${process.pid}.txt`, process.binding('natives').events);"
    )
    script = f'"$1" {INTERPRETED} main.js && "$2" {INTERPRETED} main.js'
    recording = record(tmp_path, shutil.which("sh"), "-c", script, "sh", *nodes)
    profile = load(recording)
    files = {
        (stack.pid, stack.frame("emit")["file"])
        for stack in recording.stacks
        if {"emit", "spin"} <= set(stack.names)
    }
    assert len({file for _, file in files}) == 2
    for pid, file in files:
        assert profile.sources[file] == (tmp_path / f"{pid}.txt").read_text()
