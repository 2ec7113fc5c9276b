"""The rows of the summary."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.modules import COMPILE, ENTRY, REQUIRE, dependency, job, top_level, wasm
from tests.support.profiles import (
    NODE,
    Sketch,
    builtin,
    doubtful_stacks,
    js,
    kernel,
    native,
    profile_of,
)
from truestack.analysis.explanation import explain
from truestack.analysis.row_choice import EXPLAINED_SHARE, MOST_ROWS
from truestack.model.frames import Kind, Owner
from truestack.views.explanation_wording import row_name, row_remarks


def rows_of(profile):
    """The samples and remarks of each row, once the promises of any summary are checked."""
    found = explain(profile)
    assert len(found.rows) <= MOST_ROWS
    assert sum(row.charged.samples for row in found.rows) + found.rest.samples == len(
        profile.samples
    )
    assert found.rest.weight <= (1 - EXPLAINED_SHARE) * found.whole.weight
    return {row_name(row): (row.charged.samples, *row_remarks(row)) for row in found.rows}


def test_a_packages_small_functions_share_a_row_and_a_large_one_has_its_own():
    stacks = {("main", "report", dependency(f"f{n}", "pad")): 1 for n in range(60)}
    rows = rows_of(profile_of(stacks | {("main", "save", dependency("deflate", "pad")): 40}))
    assert rows["rest of pad"] == (60, "under report")
    assert rows["deflate"] == (40, "under save")


def test_a_package_with_most_of_the_run_is_divided_among_its_files():
    def within(file, name):
        return js(name, file=f"/app/node_modules/pack/lib/{file}.js", owner=Owner.DEPENDENCY)

    sizes = {"parser": 50, "minify": 30} | {f"small{n}": 1 for n in range(20)}
    stacks = {(within(file, f"f{n}"),): 1 for file, size in sizes.items() for n in range(size)}
    assert rows_of(profile_of(stacks)) == {
        "pack/…/parser.js": (50,),
        "pack/…/minify.js": (30,),
        "rest of pack": (20,),
    }


def test_a_bundle_with_most_of_the_run_is_divided_among_its_phases():
    phases = [dependency(name, "tsc") for name in ("parse", "check")]
    run = dependency("run", "tsc")
    stacks = {(run, phases[n % 2], dependency(f"f{n}", "tsc")): 1 for n in range(100)}
    assert rows_of(profile_of(stacks)) == dict.fromkeys(
        ["parse", "check"], (50, "with its callees")
    )


def test_a_helper_that_all_phases_call_is_not_one_of_them():
    passes = [dependency(f"pass{n}", "tsc") for n in range(5)]
    each = dependency("forEach", "tsc")
    stacks = {(passes[n % 5], each, dependency(f"f{n}", "tsc")): 1 for n in range(100)}
    stacks |= {(caller, dependency(f"g{n}", "tsc")): 1 for caller in passes for n in range(25)}
    assert set(rows_of(profile_of(stacks))) == {f"pass{n}" for n in range(5)}


def test_only_the_caller_that_leads_into_other_code_gets_a_row_without_time():
    stacks = {("main", "onTimer", "refresh"): 300, ("main", "onTimer"): 1}
    stacks |= {("main", "save", dependency("deflate", "zip")): 100}
    assert set(rows_of(profile_of(stacks))) == {"refresh", "save", "deflate"}


def test_loading_a_package_is_not_the_work_of_its_importer():
    main, module = (*ENTRY, top_level("/app/app.js")), top_level("/app/node_modules/ts/ts.js")
    made = Sketch().run_for(80, *main, *REQUIRE, COMPILE).compiled(module, "interpreter")
    rows = rows_of(made.run_for(20, *main, *REQUIRE, module, dependency("setUp", "ts")).build())
    assert rows["loading ts"] == (100, "80% in (compiler)", "under app.js")


def test_numbered_webassembly_is_shown_as_its_package_under_its_caller():
    hidden = wasm(7, unsure="it may have inlined others")
    rows = rows_of(profile_of({("main", "query", dependency("step", "sql"), hidden): 50}))
    assert rows["sql"] == (50, "100% in wasm-function[7]", "under query")


def test_background_compiling_is_in_the_row_of_its_function():
    made = Sketch()
    made.run_for(30, job("turbofan"), thread=made.thread(100, 101, "V8Worker")).compiled("hot")
    assert rows_of(made.run_for(70, "hot").build()) == {"hot": (100, "30% in (compiler)")}


def test_many_small_packages_move_up_to_the_functions_that_lead_into_them():
    callers = ("render", "check")
    stacks = {("main", callers[n % 2], dependency("f", f"p{n}")): 1 for n in range(300)}
    rows = rows_of(profile_of(stacks))
    assert rows["render"] == rows["check"] == (150, "with its callees")


def test_callbacks_without_a_common_caller_move_up_to_their_files():
    loop = native("uv_run", NODE)
    stacks = {(loop, js(f"on{n}", file=f"/app/{'ab'[n % 2]}.js")): 1 for n in range(300)}
    rows = rows_of(profile_of(stacks | {(loop, js("big", file="/app/a.js")): 6}))
    assert rows == {"rest of a.js": (150,), "functions in b.js": (150,), "big": (6,)}


def test_a_flat_native_program_moves_up_to_its_phases():
    def own(name):
        return native(name, "/bin/cc")

    phases = ("parse", "emit", "link")
    stacks = {(own("main"), own(phases[n % 3]), own(f"f{n}")): 1 for n in range(300)}
    assert rows_of(profile_of(stacks)) == dict.fromkeys(phases, (100, "with its callees"))


def test_the_runtimes_chores_have_a_row_each():
    libuv = "/lib/libuv.so.1"
    roots = [native("node::NewIsolate", NODE), native("uv_run", libuv), native("worker", libuv)]
    stacks = {(root, native(f"f{n}{root}", NODE)): 1 for root in roots for n in range(50)}
    chores = ["(start-up and exit)", "(event loop and its I/O)", "(thread pool)"]
    assert rows_of(profile_of(stacks)) == dict.fromkeys(chores, (50,))


def test_a_row_that_rests_on_unsure_frames_is_marked():
    stacks = {
        ("main", dependency(f"f{n}", "pad", unsure="why" if n % 2 else None)): 1 for n in range(50)
    }
    stacks |= {(js("main", unsure="why"), "below"): 9, ("main", js("leaf", unsure="why")): 9}
    rows = rows_of(profile_of(stacks))
    assert (rows["pad"][1], rows["leaf"], rows["below"]) == ("50% unsure", (9, "unsure"), (9,))


ADDON = "/app/node_modules/db/db.node"
WRAPPER = native("v8impl::(anonymous namespace)::FunctionCallbackWrapper::Invoke", NODE)
STEP = (native("sqlite3_step", ADDON), native("sqlite3VdbeExec", ADDON), native("memcpy"))


@pytest.mark.parametrize(
    ("callees", "cause"),
    [
        ((WRAPPER, native("Statement::All", ADDON), *STEP), "sqlite3_step"),
        ((WRAPPER, native("Napi::ObjectWrap<S>::Call", ADDON), *STEP), "sqlite3_step"),
        ((WRAPPER, native("Statement::All", ADDON), native("memcpy")), "Statement::All"),
        ((native("node::sqlite::All", NODE), native("sqlite3_step", NODE)), "sqlite3_step"),
        (
            (native("execute", "/py/_sqlite3.so"), native("sqlite3_step", "/lib/libsqlite3.so")),
            "sqlite3_step",
        ),
        (
            (native("node::contextify::ContextifyContext::PropertyGetterCallback", NODE),),
            "access to a vm context's globals",
        ),
        ((native("node::Sleep", NODE), native("nanosleep"), kernel("schedule")), "node::Sleep"),
        (
            (
                builtin("RegExpPrototypeTest"),
                js("/(a+)+$/", file=None, kind=Kind.REGEXP, owner=Owner.RUNTIME),
            ),
            "/(a+)+$/",
        ),
    ],
)
def test_the_cause_is_named_and_not_its_wrapper(callees, cause):
    assert rows_of(profile_of({("query", *callees): 10}))["query"] == (10, f"100% in {cause}")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_flat_program_is_explained(seed):
    chance, made = random.Random(seed), Sketch()
    packages, own_share = chance.choice([1, 10, 200]), chance.choice([0, 0.5, 1])
    functions = [
        js(f"f{n}", file=f"/app/{n % 40}.js")
        if chance.random() < own_share
        else dependency(f"f{n}", f"p{chance.randrange(packages)}")
        for n in range(400)
    ]
    for _ in range(500):
        made.run_for(chance.randint(1, 3), "main", *chance.sample(functions, chance.randint(1, 6)))
    assert rows_of(made.build())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.dictionaries(doubtful_stacks(), st.integers(1, 9), min_size=1, max_size=8), st.booleans())
def test_each_sample_is_in_one_row_or_in_the_rest(stacks, internals):
    found = explain(profile_of(stacks), internals=internals)
    assert sum(r.charged.samples for r in found.rows) + found.rest.samples == sum(stacks.values())
    assert all(row.unsure_weight <= row.charged.weight <= row.total.weight for row in found.rows)
