import random

import pytest

from truestack.analysis.matching.files import match_files
from truestack.analysis.matching.functions import match_functions
from truestack.model.frames import ANONYMOUS, Function, Kind, Owner

FILE = "/app/a.js"


def at(name, line, column=1, file=FILE):
    return Function(name, Kind.JS, Owner.OWN, file, line, column)


def matched(before, after, old_text=None, new_text=None):
    """Takes functions, or their samples by function."""
    sides = [
        each if isinstance(each, dict) else dict.fromkeys(each, 50) for each in (before, after)
    ]
    texts = [{FILE: text} if text else {} for text in (old_text, new_text)]
    return match_functions(*sides, *texts)


@pytest.mark.parametrize(
    "pairs",
    [
        {
            "/ci/1/src/a/index.js": "/home/me/src/a/index.js",
            "/ci/1/src/index.js": "/home/me/src/index.js",
        },
        {
            "/d/main.3f2a1b9c.js": "/d/main.77aa01fe.js",
            "/d/vendor.0badf00d.js": "/d/vendor.12345678.js",
        },
        {"/d/index-BfX2k_9a.mjs": "/d/index-Dq-wErty.mjs"},
        {"/.pnpm/x@1.0/node_modules/x/i.js": "/.pnpm/x@2.0/node_modules/x/i.js"},
        {"/usr/lib/libssl.so.3.0.2": "/lib64/libssl.so.3"},
        {"http://localhost/app.js?v=1": "http://localhost/app.js?v=2"},
    ],
)
def test_files_match_across_folders_versions_and_hashes(pairs):
    before, after = (
        dict.fromkeys(each, frozenset({ANONYMOUS})) for each in (pairs, pairs.values())
    )
    assert match_files(before, after) == pairs


def test_chunks_that_differ_only_in_their_hash_match_by_their_functions():
    before = {
        "/d/chunk-AAAA1111.js": {"a", "b", "init"},
        "/d/chunk-BBBB2222.js": {"c", "d", "init"},
    }
    after = {"/d/chunk-CCCC3333.js": {"c", "d", "init"}, "/d/chunk-DDDD4444.js": {"a", "b", "init"}}
    assert list(match_files(before, after).items()) == list(
        zip(before, reversed(after), strict=True)
    )


def test_different_packages_never_match():
    old, new = (at("parse", 1, file=f"/app/node_modules/{name}/index.js") for name in "xy")
    assert matched([old], [new]) == {}


def test_a_function_without_a_file_matches_by_name():
    old, new = at("parse", 3, file="/app/node_modules/x/index.js"), at("parse", None, None, None)
    assert matched([old], [new]) == {old: new}


def test_namesakes_in_different_files_keep_to_their_own():
    old = [at("run", 5, file="/old/a.js"), at("run", 9, file="/old/b.js")]
    new = [at("run", 9, file="/new/a.js"), at("run", 5, file="/new/b.js")]
    assert matched(old, new) == dict(zip(old, new, strict=True))


def test_anonymous_functions_that_shift_onto_each_other_s_lines():
    old = [at(ANONYMOUS, 1), *(at(ANONYMOUS, line, 12) for line in range(2, 12))]
    new = [at(ANONYMOUS, 1), *(at(ANONYMOUS, line + 1, 12) for line in range(2, 12))]
    assert matched(old, new) == dict(zip(old, new, strict=True))


def test_functions_that_only_one_run_sampled_do_not_displace_the_others():
    first, hot, last = (at(ANONYMOUS, line, 5) for line in (10, 20, 30))
    assert matched({first: 1, hot: 500}, {hot: 480, last: 1}) == {hot: hot}


def test_a_name_that_each_run_sampled_in_another_place_of_an_unedited_file():
    steady = [at(name, line) for name, line in (("a", 10), ("b", 20), ("c", 30))]
    found = matched([at("visit", 5), *steady], [*steady, at("visit", 40)])
    assert found == dict(zip(steady, steady, strict=True))


def test_functions_on_one_line_of_a_minified_bundle():
    names = [ANONYMOUS, "t", ANONYMOUS, ANONYMOUS, "parse", "t", ANONYMOUS]
    old = [at(name, 1, 100 + 50 * index) for index, name in enumerate(names)]
    new = [at(name, 1, 150 + 50 * index + 7 * (index > 3)) for index, name in enumerate(names)]
    assert matched(old, new) == dict(zip(old, new, strict=True))


def test_a_function_moved_within_its_file_or_to_another():
    old = [at("a", 2), at("b", 10), at("c", 20), at("d", 30)]
    new = [at("a", 40), at("b", 2), at("c", 12), at("d", 7, file="/app/util.js")]
    assert matched(old, new) == dict(zip(old, new, strict=True))


def test_saved_text_tells_swapped_and_inserted_anonymous_functions_apart():
    up, down, added = (
        f"on('{word}', () => {{ {word}({'x, ' * 40}); }});\n" for word in ("up", "down", "new")
    )
    old = [at(ANONYMOUS, 1, 10), at(ANONYMOUS, 2, 12)]
    new = [at(ANONYMOUS, 1, 11), at(ANONYMOUS, 2, 12), at(ANONYMOUS, 3, 10)]
    assert matched(old, new, up + down, added + down + up) == {old[0]: new[2], old[1]: new[1]}


def test_thousands_of_anonymous_functions_without_an_anchor():
    old = [at(ANONYMOUS, 2 + 3 * index, 5) for index in range(5000)]
    new = [function._replace(line=function.line + 6) for function in old]
    assert matched(old, new) == dict(zip(old, new, strict=True))


def edited_program(seed):
    """Two versions of a file, each with the samples of one run: ({id: function}, samples, text)."""
    rng = random.Random(seed)
    names = [rng.choice([ANONYMOUS, ANONYMOUS, "visit", "get", f"only{n}"]) for n in range(150)]
    bodies = [[f"  work{rng.random()}();" for _ in range(rng.randint(1, 9))] for _ in names]
    heat = [rng.paretovariate(0.7) / 2 for _ in names]
    versions = []
    for edited in (False, True):
        lines, functions, samples = ["'use strict';"], {}, {}
        for number, (name, body) in enumerate(zip(names, bodies, strict=True)):
            if edited and rng.random() < 0.1:
                lines += ["// a new line"] * rng.randint(1, 12)
            function = at(name, len(lines) + 1, len(name) + 1)
            lines += [f"{name}() {{", *["  check();"] * (edited and rng.random() < 0.1), *body, "}"]
            if (count := round(rng.gauss(heat[number], heat[number] ** 0.5))) > 0:
                functions[number], samples[function] = function, count
        versions.append((functions, samples, "\n".join(lines)))
    return versions


@pytest.mark.parametrize("with_text", [True, False])
def test_in_randomly_edited_programs_every_hot_function_finds_itself(with_text):
    right = possible = 0
    for seed in range(40):
        (old, old_samples, old_text), (new, new_samples, new_text) = edited_program(seed)
        found = matched(old_samples, new_samples, *((old_text, new_text) if with_text else ()))
        assert len(set(found.values())) == len(found)
        for number in old.keys() & new.keys():
            possible += 1
            right += found.get(old[number]) == new[number]
            assert found.get(old[number]) == new[number] or old_samples[old[number]] < 20, seed
    assert right / possible > (0.99 if with_text else 0.95)


def test_versions_of_a_file_match_by_text_whichever_has_the_plain_name():
    texts = "function f() { one }", "function f() { two }"
    other, another = f"{FILE}#0000000a", f"{FILE}#0000000b"
    before, after = ({at("f", 1): 50, at("f", 1, file=file): 50} for file in (other, another))
    sources = {FILE: texts[0], other: texts[1]}, {FILE: texts[1], another: texts[0]}
    pairs = match_functions(before, after, *sources)
    assert {old.file: new.file for old, new in pairs.items()} == {FILE: another, other: FILE}
