"""Packages in real runs, against the CPU time that each measured of itself."""

import json

import pytest

import truestack
from tests.support import machine
from tests.support.recording import record, total

SPIN = """
const cpu = () => { const { user, system } = process.cpuUsage(); return (user + system) / 1000; };
function spin(name, ms, step) {
  const start = cpu();
  while (cpu() - start < ms) step();
  console.log(JSON.stringify({ [name]: cpu() - start }));
}
function count() { let sum = 0; for (let i = 0; i < 2e4; i++) sum ^= i; return sum; }
"""
# down(n) counts to 0: (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
WASM = (
    "0061736d0100000001050160017f000302010007080104646f776e00000a10010e000340200041016b22000d000b0b"
)
PNPM = "node_modules/.pnpm/@scope+inner@1.0.0/node_modules/@scope/inner"
FILES = {
    "app.mjs": """
        import { query } from 'outer';
        import { createRequire } from 'node:module';
        createRequire(import.meta.url)('large');
        function report() { query(); }
        report();
    """,
    "node_modules/outer/package.json": '{"type": "module", "main": "index.js"}',
    "node_modules/outer/index.js": f"""
        import '@scope/inner';
        {SPIN}
        spin('outer', 200, count);
        const bytes = Buffer.from('{WASM}', 'hex');
        const {{ down }} = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
        export function query() {{ spin('query', 500, () => down(1e6)); }}
    """,
    f"{PNPM}/package.json": '{"type": "module", "main": "index.js"}',
    f"{PNPM}/index.js": f"{SPIN} spin('@scope/inner', 400, count);",
    # Its top level is too short to be sampled: all of its time is reading and compiling.
    "node_modules/large/index.js": "function unused(a) {\n"
    + "a = [a + 1, { b: a.c(2) }, (d) => d * 3];\n" * 200_000
    + "}",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def measured(recording):
    return {
        k: v for line in recording.result.stdout.splitlines() for k, v in json.loads(line).items()
    }


def packages(recording):
    return {row["name"]: row for row in recording.report["packages"]}


@pytest.fixture(scope="module", params=[20, 24])
def recording(request, tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("packages"), FILES)
    (folder / "node_modules/@scope").mkdir()
    (folder / "node_modules/@scope/inner").symlink_to(folder / PNPM)
    return record(folder, machine.node(request.param), "app.mjs")


def test_running_a_top_level_is_that_packages_load(recording):
    found, spent = packages(recording), measured(recording)
    for name in ("outer", "@scope/inner"):
        assert found[name]["load_ms"] == pytest.approx(spent[name], rel=0.45)
    assert found["outer"]["self_ms"] == pytest.approx(spent["outer"] + spent["query"], rel=0.3)


def test_compiling_a_module_is_its_own_though_it_is_in_no_stack(recording):
    compiling = total(
        stack
        for stack in recording.stacks
        if "wrapSafe" in stack.names and any("Parse" in name for name in stack.names)
    )
    assert packages(recording)["large"]["load"] >= 0.8 * compiling > 0
    assert "loading large" in recording.output("report")


def test_webassembly_is_its_packages(recording):
    frames = [f for stack in recording.through("query") for f in stack.frames]
    assert {frame["package"] for frame in frames if frame["kind"] == "wasm"} == {"outer"}
    assert {frame["package"] for frame in frames if frame["name"] == "report"} == {None}
    assert packages(recording)["outer"]["via"]["name"] == "report"


def test_the_tree_has_the_importers_of_both_kinds_of_module(recording):
    loads = json.loads(recording.output("report", "--by", "package", "--json"))["loads"]
    names = [row["package"] or row["file"].rpartition("/")[2] for row in loads]
    importers = {
        (name, None if row["parent"] is None else names[row["parent"]])
        for name, row in zip(names, loads, strict=True)
    }
    expected = {"app.mjs": None, "outer": "app.mjs", "@scope/inner": "outer", "large": "app.mjs"}
    assert importers >= set(expected.items())


def test_the_api_has_the_same(recording):
    table = truestack.load(recording.path).packages()
    assert list(table["name"]) == list(packages(recording))
    assert list(table["load"]) == [row["load"] for row in packages(recording).values()]


def test_a_python_distribution_has_its_name_and_its_load(tmp_path):
    site = "lib/site-packages"
    files = {
        f"{site}/Slow_Dist-1.dist-info/METADATA": "Name: Slow-Dist\n",
        f"{site}/Slow_Dist-1.dist-info/RECORD": "slow/__init__.py,,\n",
        f"{site}/slow/__init__.py": "import json, time\n"
        "def spin(name, seconds):\n"
        "    start = time.process_time()\n"
        "    while time.process_time() - start < seconds: sum(range(5000))\n"
        "    print(json.dumps({name: 1000 * (time.process_time() - start)}))\n"
        "spin('load', 0.3)\n",
        "app.py": f"import sys\nsys.path.append({str(tmp_path / site)!r})\n"
        "import slow\nslow.spin('call', 0.6)\n",
    }
    write(tmp_path, files)
    recording = record(tmp_path, machine.python("3.13"), "app.py")
    row, spent = packages(recording)["Slow-Dist"], measured(recording)
    assert row["load_ms"] == pytest.approx(spent["load"], rel=0.4)
    assert row["self_ms"] == pytest.approx(spent["load"] + spent["call"], rel=0.3)
