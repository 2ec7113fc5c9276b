"""Whose package a sample is in, and whom the loader and the compiler worked for."""

import pytest

from tests.support.modules import (
    COMPILE,
    ENTRY,
    REQUIRE,
    dependency,
    job,
    node,
    top_level,
    wasm,
)
from tests.support.profiles import Sketch, internal, js, native, profile_of
from truestack.analysis.charges import Charges
from truestack.analysis.loads import load_tree, sample_loads
from truestack.analysis.packages import package_costs, sample_packages
from truestack.model.frames import Function, Kind, Owner
from truestack.model.packages import in_package, package_in_path, package_of
from truestack.model.profile import End
from truestack.pipeline.distributions import name_distributions

MAIN = (*ENTRY, top_level("/app/app.js"))
PAD, ZIP = top_level("/app/node_modules/pad/a.js"), top_level("/app/node_modules/zip/a.js")


def costs(profile):
    rows = package_costs(profile)
    return {row.name: (row.self.samples, row.total.samples, row.load.samples) for row in rows}


def tree(profile):
    return [(r.depth, r.name, r.self.samples, r.total.samples) for r in load_tree(profile)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/app/node_modules/pad/lib/a.js", "pad"),
        ("/app/node_modules/sql.js/dist/a.js", "sql.js"),
        ("/app/node_modules/@babel/core/lib/a.js", "@babel/core"),
        ("/app/node_modules/a/node_modules/b/c.js", "b"),
        ("/app/node_modules/.pnpm/@s+a@1.0.0_b@2/node_modules/@s/a/x.js", "@s/a"),
        ("/app/.yarn/cache/pad-npm-1.0.0-abc.zip/node_modules/pad/a.js", "pad"),
        ("webpack://shop/./node_modules/pad/a.js", "pad"),
        ("C:\\app\\node_modules\\pad\\a.js", "pad"),
        ("/home/u/.cache/deno/npm/registry.example/@s/a/1.0.0/x.js", "@s/a"),
        ("jsr:@std/path@1/mod.ts", "@std/path"),
        ("/venv/lib/python3.13/site-packages/yaml/loader.py", "yaml"),
        ("/usr/lib/python3/dist-packages/six.py", "six"),
        ("/venv/lib/python3.13/site-packages/numpy.libs/libblas.so", "numpy"),
        ("/venv/lib/python3.13/site-packages/lab/node_modules/pad/a.js", "pad"),
        ("/app/node_modules/.cache/a.js", None),
        ("/app/node_modules/node/bin/node", None),
        ("/app/my_node_modules/a/b.js", None),
    ],
)
def test_a_path_tells_the_package(path, name):
    assert package_in_path(path) == name


def test_a_function_has_one_form_for_each_package():
    function = dependency("f", "pad").function
    assert in_package(function, "pad") == function
    assert package_of(other := in_package(function, "Other")) == "Other"
    assert in_package(other, "pad") == function


def test_a_python_file_is_named_by_the_distribution_that_lists_it(tmp_path):
    site = tmp_path / "site-packages"
    for name, listing, text in (
        ("PyYAML", "RECORD", "yaml/loader.py,sha256=x,1\n_yaml.abi3.so,,"),
        ("cloud-a", "RECORD", "ns/cloud/a/x.py,,"),
        ("cloud-b", "RECORD", "ns/cloud/b/x.py,,"),
        ("Debian.Style", "top_level.txt", "deb\n"),
    ):
        (folder := site / f"{name}-1.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {name}\n")
        (folder / listing).write_text(text)
    files = ["yaml/loader.py", "ns/cloud/a/x.py", "ns/cloud/b/x.py", "deb/x.py", "unlisted/x.py"]
    frames = [js("f", file=f"{site}/{x}", owner=Owner.DEPENDENCY, kind=Kind.PYTHON) for x in files]
    frames += [native("scan", f"{site}/_yaml.abi3.so"), js("own")]
    name_distributions(frames)
    names = ["PyYAML", "cloud-a", "cloud-b", "Debian.Style", "unlisted", "PyYAML", None]
    assert [package_of(frame.function) for frame in frames] == names


def test_self_has_what_a_package_called_of_the_runtime_and_not_its_callbacks():
    each = dependency("each", "lists")
    profile = profile_of(
        {
            ("main", each): 3,
            ("main", each, native("memcpy")): 4,
            ("main", each, "callback"): 10,
            ("main", each, "callback", each): 1,
            ("main", each, dependency("pad", "pad")): 20,
            ("main", each, internal("Log", Owner.PROFILER)): 100,
        }
    )
    assert costs(profile) == {"pad": (20, 20, 0), "lists": (8, 138, 0)}


def test_an_addon_is_its_packages_on_any_thread():
    addon = native("step", "/app/node_modules/db/build/db.node")
    profile = profile_of({("main", addon, native("memcpy")): 5, (native("worker"), addon): 2})
    assert costs(profile) == {"db": (7, 7, 0)}


def test_webassembly_is_its_callers_though_numbers_repeat():
    profile = profile_of(
        {
            ("main", dependency("step", "sql"), wasm(1), wasm(2)): 5,
            ("main", dependency("hash", "md4"), wasm(1)): 3,
            ("main", node("lexer", "parse"), wasm(1)): 2,
            ("main", wasm(1)): 1,
        }
    )
    leaves = [profile.stack(each)[-1].function for each in profile.samples["stack"][[0, 5, 8, 10]]]
    assert [(each.owner, package_of(each)) for each in leaves] == [
        (Owner.DEPENDENCY, "sql"),
        (Owner.DEPENDENCY, "md4"),
        (Owner.RUNTIME, None),
        (Owner.OWN, None),
    ]
    assert costs(profile) == {"sql": (5, 5, 0), "md4": (3, 3, 0)}


def test_webassembly_is_not_its_engines():
    call = js(
        "call", file="/v/site-packages/wasmtime/a.py", owner=Owner.DEPENDENCY, kind=Kind.PYTHON
    )
    assert costs(profile_of({(call, wasm(1)): 5})) == {"wasmtime": (0, 5, 0)}


def test_code_that_a_package_made_from_a_string_is_its_own():
    made = js("validate", file="<eval 12ab>")
    profile = profile_of({("main", dependency("run", "ajv"), made): 5, ("main", made): 2})
    assert costs(profile) == {"ajv": (5, 5, 0)}


def loading_two(logged=True):
    made = Sketch().run_for(2, *MAIN, REQUIRE[0], node("cjs/loader", "Module._resolveFilename"))
    made.run_for(10, *MAIN, *REQUIRE, COMPILE)
    if logged:
        made.compiled(PAD, "interpreter")
    made.run_for(3, *MAIN, *REQUIRE, PAD, dependency("setUp", "pad"))
    made.run_for(20, *MAIN, *REQUIRE, PAD, *REQUIRE, COMPILE)
    if logged:
        made.compiled(ZIP, "interpreter")
    made.run_for(1, *MAIN, *REQUIRE, PAD, *REQUIRE, ZIP)
    return made.run_for(7, *MAIN, dependency("pad", "pad")).build()


@pytest.mark.parametrize("logged", [True, False])
def test_loading_belongs_to_the_module_and_not_to_its_importer(logged):
    profile = loading_two(logged)
    assert costs(profile) == {"zip": (21, 21, 21), "pad": (20, 41, 13)}
    assert tree(profile) == [(0, "/app/app.js", 0, 34), (1, "pad", 13, 34), (2, "zip", 21, 21)]
    unsure = [row.unsure_weight / 1e6 for row in package_costs(profile)]
    assert unsure == ([0, 0] if logged else [20, 10])


def test_the_columns_of_samples_add_up_to_the_rows():
    profile = loading_two()
    names, charged, loading = sample_packages(profile)
    for name, (own, _, load) in costs(profile).items():
        index = names.index(name)
        assert ((charged == index).sum(), (loading == index).sum()) == (own, load)
    rows, of_sample = sample_loads(Charges(profile, in_order=True))
    assert [(of_sample == index).sum() for index in range(3)] == [r.self.samples for r in rows]


def test_a_module_that_is_never_sampled_keeps_its_compiling():
    made = Sketch().run_for(4, *MAIN, *REQUIRE, COMPILE).compiled(PAD, "interpreter")
    made.run_for(6, *MAIN, *REQUIRE, COMPILE).compiled(ZIP, "interpreter")
    assert costs(made.run_for(1, *MAIN, *REQUIRE, ZIP).build()) == {
        "zip": (7,) * 3,
        "pad": (4,) * 3,
    }


def test_a_top_level_that_a_source_map_has_moved_is_still_loading():
    moved = PAD._replace(function=PAD.function._replace(line=7, title="top level of a.js"))
    other = PAD._replace(function=PAD.function._replace(line=9, title="map callback"))
    profile = profile_of({(*MAIN, *REQUIRE, moved): 3, (*MAIN, other): 4})
    assert costs(profile) == {"pad": (7, 7, 3)}


def test_a_load_that_fails_is_not_given_to_a_later_module():
    made = Sketch().run_for(4, *MAIN, *REQUIRE, COMPILE).run_for(1, *MAIN, "work")
    made.run_for(2, *MAIN, *REQUIRE, COMPILE).compiled(ZIP, "interpreter")
    assert costs(made.build()) == {"zip": (2, 2, 2)}


def test_a_load_beside_another_threads_is_unsure():
    made = Sketch()
    worker = made.thread(100, 101, "worker")
    made.run_for(4, *MAIN, *REQUIRE, COMPILE).run_for(1, *REQUIRE, COMPILE, thread=worker)
    (row,) = package_costs(made.compiled(PAD, "interpreter").build())
    assert row.unsure_weight == row.self.weight


def test_an_es_module_is_not_charged_to_the_function_that_imports_it():
    link = (dependency("start", "runner"), node("esm/module_job", "link"))
    prepare = (*link, node("esm/loader", "loadAndTranslate"), COMPILE)
    made = Sketch().run_for(5, *prepare).compiled(PAD, "interpreter")
    made.run_for(2, *link).run_for(1, *prepare)
    made.compiled(top_level("/app/node_modules/pad/b.js"), "interpreter")
    # Between two packages, linking may be for either.
    made.run_for(30, *link).run_for(3, *prepare).compiled(ZIP, "interpreter")
    made.run_for(4, node("esm/module_job", "run"), ZIP)
    assert costs(made.build()) == {"pad": (8, 8, 8), "zip": (7, 7, 7), "runner": (0, 41, 0)}


def test_running_a_tool_is_not_loading_it():
    command, program = (top_level(f"/app/node_modules/tsc/{x}.js") for x in ("bin", "lib"))
    made = Sketch().run_for(5, *ENTRY, command, *REQUIRE, COMPILE).compiled(program, "interpreter")
    made.run_for(50, *ENTRY, command, *REQUIRE, program, dependency("check", "tsc"))
    made.run_for(2, *ENTRY, command, *REQUIRE, program, *REQUIRE, PAD)
    made.run_for(1, ZIP, end=End.STACK_COPY_ENDED)
    assert costs(made.build()) == {"tsc": (55, 57, 5), "pad": (2, 2, 2), "zip": (1, 1, 1)}


def test_python_imports_are_loads():
    def python(name, file, owner):
        return js(name, file=file, owner=owner, kind=Kind.PYTHON)

    script = python("<module>", "/app/a.py", Owner.OWN)
    imports = python("_find_and_load", "<frozen importlib._bootstrap>", Owner.RUNTIME)
    module = python("<module>", "/v/site-packages/yaml/__init__.py", Owner.DEPENDENCY)
    library = python("<module>", "/usr/lib/python3.13/json.py", Owner.RUNTIME)
    extension = python("ExtensionFileLoader.create_module", imports.function.file, Owner.RUNTIME)
    profile = profile_of(
        {
            (script, imports, native("read")): 20,
            (script, imports, library): 30,
            (script, imports, library, imports, COMPILE): 40,
            (script, imports, COMPILE): 5,
            (script, imports, module, imports, extension, native("dlopen")): 3,
            (script,): 9,
        }
    )
    assert costs(profile) == {"yaml": (8, 8, 8)}


def compiling():
    made = Sketch()
    return made, made.thread(100, 101, "V8Worker"), made.thread(100, 102, "V8Worker")


def test_background_compiling_goes_to_the_next_code_of_its_tier():
    made, first, _ = compiling()
    made.run_for(6, job("turbofan"), thread=first).compiled(dependency("f", "quick"), "maglev")
    made.compiled(dependency("g", "pad")).run_for(2, job("turbofan"), thread=first)
    made.compiled("own").run_for(9, job("turbofan"), thread=first)
    assert costs(made.build()) == {"pad": (6, 6, 0)}


@pytest.mark.parametrize(("second", "expected"), [("pad", {"pad": (7, 7, 0)}), ("zip", {})])
def test_of_jobs_that_overlap_only_a_common_package_is_known(second, expected):
    made, *threads = compiling()
    for samples, thread in zip((3, 4), threads, strict=True):
        made.run_for(samples, job("maglev"), thread=thread)
    made.compiled(dependency("f", "pad"), "maglev").compiled(dependency("g", second), "maglev")
    assert costs(made.build()) == expected


def test_compiling_webassembly_goes_to_the_one_package_that_has_any():
    made, first, _ = compiling()
    made.run_for(8, job("wasm"), thread=first).run_for(1, dependency("step", "sql"), wasm(1))
    assert costs(made.build()) == {"sql": (9, 9, 0)}
    made, first, _ = compiling()
    made.run_for(8, job("wasm"), thread=first).run_for(1, dependency("step", "sql"), wasm(1))
    assert costs(made.run_for(1, "main", wasm(1)).build()) == {"sql": (1, 1, 0)}


def test_a_profile_without_samples_has_no_packages():
    assert costs(Sketch().build()) == {}
    assert tree(Sketch().build()) == []
    assert package_of(Function("f", Kind.JS, Owner.OWN, "/app/a.js")) is None
