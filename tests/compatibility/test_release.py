"""Files, commands and Python programs of release 0.1.0 give what they gave then."""

import json
import lzma

import pytest

from tests.compatibility import observe

THEN = json.loads(lzma.decompress((observe.RELEASED / "observed.json.xz").read_bytes()))


def differences(then, now, path=""):
    """Where `now` lacks or changes anything. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "is missing"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif then != now:
        yield f"{path}: {str(then)[:200]}, now {str(now)[:200]}"


def test_the_comparison_allows_new_keys_and_nothing_else():
    then = {"a": [{"b": 1}], "c": None}
    assert not list(differences(then, {"a": [{"b": 1, "new": 2}], "c": None}))
    for now in ({"a": [{"b": 2}], "c": None}, {"a": [], "c": None}, {"a": [{"b": 1}]}):
        assert len(list(differences(then, now))) == 1


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            line, marks=[] if "shop" in line or "--json" in line else pytest.mark.exhaustive
        )
        for line in THEN["outputs"]
    ],
)
def test_a_command_prints_what_it_did(line):
    then, now = THEN["outputs"][line], observe.output(line)
    if line.endswith("firefox"):
        # Later categories follow those of the release.
        del now[0]["meta"]["categories"][len(then[0]["meta"]["categories"]) :]
    if ".truestack" not in line:
        # An importer may word its notes anew.
        assert len(now[0].pop("notes")) == len(then[0]["notes"])
        then = [{key: value for key, value in then[0].items() if key != "notes"}]
    assert list(differences(then, now))[:10] == []


@pytest.mark.parametrize("name", THEN["results"])
def test_the_api_returns_what_it_did(name):
    assert list(differences(THEN["results"][name], observe.api_results(name)))[:10] == []


def test_every_command_takes_its_flags():
    assert list(differences(THEN["flags"], observe.flags())) == []


def test_every_public_name_takes_its_arguments():
    surface = observe.api_surface()
    assert THEN["surface"].keys() - surface.keys() == set()
    for name, then in THEN["surface"].items():
        if then is None:
            continue
        now = surface[name]
        by_position = [each for each in then if each["kind"] != "KEYWORD_ONLY"]
        assert now[: len(by_position)] == by_position, name
        assert [each for each in then if each not in now] == [], name
        assert [each for each in now if each not in then and each["default"] is None] == [], name
