"""The same words name the same functions in every option, in the API and in the page."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.names.shop import FRAMES, KEYS, QUERIES, shop
from tests.support import machine
from tests.support.profiles import Sketch, js
from truestack import api
from truestack.analysis.lookup import find_functions, query_for
from truestack.analysis.queries import PatternError, function_index
from truestack.analysis.selection import Selection, select
from truestack.cli.main import truestack as commands
from truestack.errors import TruestackError

SEARCH = Path(__file__).parents[2] / "web/src/analysis/search.ts"
PROFILE = shop().build()


def leaves(profile):
    return {KEYS[profile.stack(node)[-1].function] for node in set(profile.samples["stack"])}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return str(shop().save(tmp_path_factory.mktemp("names") / "p"))


@pytest.mark.parametrize(("query", "keys"), QUERIES.items())
def test_every_option_reads_a_query_alike(path, query, keys):
    keys = set(keys.split())
    assert leaves(select(PROFILE, Selection(focus=[query]))) == keys
    assert leaves(select(PROFILE, Selection(exclude=[query]))) == FRAMES.keys() - keys
    weights = {count for count, key in enumerate(FRAMES, 1) if key in keys}
    assert api.load(path).filter(focus=query).sample_count == sum(weights)
    listed = CliRunner().invoke(commands, ["report", path, "--json", "--lines", query])
    if keys and query != "util.js:7":
        assert json.loads(listed.output)["function"]["self"] in weights
    else:
        assert isinstance(listed.exception, TruestackError)


def test_lines_take_the_hottest_of_those_that_are_named_best():
    def opened(query):
        return [KEYS[each] for each in find_functions(PROFILE, query)]

    assert opened("parse") == ["theirs", "parse"]
    assert opened("dedup") == ["dedupe"]
    assert opened("server.ts") == ["filter", "dedupe", "route"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (
            "util.js:7",
            r"in 2 files.*\n  --lines pad  \(util.js\)\n  --lines dist/util.js:7  \(parse",
        ),
        ("server.ts:25", r"nearest are:\n  --lines 'GET /tenant/:id handler'"),
        ("filter calback in dedupe", "did you mean 'filter callback in dedupe'"),
        ("/(/", "no regular expression: missing"),
    ],
)
def test_a_refusal_gives_the_choices(query, message):
    with pytest.raises(TruestackError, match=message):
        find_functions(PROFILE, query)


def test_every_function_has_words_of_its_own():
    for function, key in KEYS.items():
        query = query_for(PROFILE, function)
        assert query.isprintable()
        assert find_functions(PROFILE, query) == [function]
        assert leaves(select(PROFILE, Selection(focus=[query]))) == {key}


def test_a_filter_does_not_change_what_words_mean():
    """With the user's index.js left out, index.js:1 must not become a package's."""
    with pytest.raises(TruestackError):
        find_functions(select(PROFILE, Selection(focus=["yaml"])), "index.js:1")


def scrambled_queries():
    chance = random.Random(4)
    for query in list(QUERIES) * 25:
        first, last = sorted(chance.choices(range(len(query) + 1), k=2))
        other = chance.choice(["", "", "*", "?", " ", ":", ":1", "[a-p]", "[!s]", "…/", "/", "."])
        yield chance.choice([query[:first] + other + query[last:], query[first:] + other])
    for file in ("server.ts", "index.js", "parser.js", "a.min.js"):
        yield from (f"{file}:{line}{column}" for line in range(42) for column in ("", ":20"))


def test_the_pages_search_agrees(tmp_path):
    esbuild = machine.npm_package("esbuild") / "bin/esbuild"
    bundle = [esbuild, SEARCH, "--bundle", "--format=cjs", f"--outfile={tmp_path}/search.cjs"]
    subprocess.run(bundle, check=True, capture_output=True)
    files = ["", *dict.fromkeys(each.file for each in KEYS)]
    code = {
        "files": files,
        "functions": [
            {"id": number, "name": f.label, "bareName": f.name, "owner": f.owner, "path": f.file}
            | {"file": files.index(f.file), "line": f.line or 0, "column": f.column or 0}
            for number, f in enumerate(KEYS)
        ],
        "frames": {
            "fn": list(range(len(KEYS))),
            "line": [each.line or 0 for each in FRAMES.values()],
            "column": [each.column or 0 for each in FRAMES.values()],
        },
    }
    queries = [each for each in [*QUERIES, "/(/", *scrambled_queries()] if each.strip()]
    script = """const [code, queries] = JSON.parse(require("fs").readFileSync(0));
        const { matching } = require("./search.cjs");
        console.log(JSON.stringify(queries.map((query) => matching(code, query))))"""
    given = json.dumps([code, queries]).encode()
    answers = subprocess.check_output([machine.node(), "-e", script], input=given, cwd=tmp_path)
    found = 0
    for query, answer in zip(queries, json.loads(answers), strict=True):
        try:
            named = function_index(PROFILE).named(query).functions
        except PatternError:
            assert answer is None, query
        else:
            assert answer == [each in named for each in KEYS], query
            found += bool(named)
    assert found > 100


def test_a_function_that_lost_its_name_in_a_worker_has_words_of_its_own():
    named = js("Module._load", start=7)
    titled = named._replace(
        function=named.function._replace(name="(anonymous)", title="Module._load")
    )
    made = Sketch()
    for frame in (named, titled):
        made.run_for(5, frame)
    profile = made.build()
    assert find_functions(profile, query_for(profile, titled.function)) == [titled.function]
