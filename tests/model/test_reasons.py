"""Codes are unique and stable, and a saved reason always has words."""

import json
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import truestack as api
from tests.support.command import truestack
from tests.support.profiles import Sketch, js
from truestack import store
from truestack.analysis.comparison_reasons import INHERITED, MIXED_RATES, events_apart
from truestack.model.reasons import Reason, fixed
from truestack.model.reasons_catalog import catalog, from_json, from_sentence, to_json

SOURCE = Path(api.__file__).parent
NESTED = INHERITED(side="both", warning=events_apart(events=("a", "b")))


def test_no_published_code_loses_its_name_or_an_argument():
    """Add a line to codes.txt for a new code. Never change or remove one that was released."""
    command = [sys.executable, "-m", "truestack.model.reasons_catalog"]
    listed = subprocess.check_output(command, text=True).splitlines()
    published = Path(__file__).with_name("codes.txt").read_text().splitlines()
    assert published
    assert sorted(set(published) - set(listed)) == []


def test_a_code_is_declared_once_and_where_the_catalog_looks():
    with pytest.raises(ValueError, match="declared twice"):
        fixed(MIXED_RATES.code, "Other words.")
    declaring = [
        path.name
        for path in SOURCE.rglob("*.py")
        for line in path.read_text().splitlines()
        if line.startswith("from truestack.model.reasons import")
        if {"fixed", "template", "worded"} & set(line.replace(",", "").split())
    ]
    assert [name for name in declaring if not name.endswith("_reasons.py")] == []


def test_codes_and_arguments_survive_saving_and_stay_text_outside(tmp_path):
    made = Sketch(warnings=[NESTED], notes=[MIXED_RATES]).run_for(2, js("f", unsure=NESTED))
    path = made.deopt(js("f", unsure=NESTED)).save(tmp_path / "p")
    profile = store.load(path)
    places = profile.run.warnings[0], profile.frames[0].unsure, profile.deopts[0].stack[0].unsure
    for reason in (*places, pickle.loads(pickle.dumps(NESTED))):
        assert (reason, reason.code) == (NESTED, "diff-inherited")
        assert reason.arguments["warning"].arguments == {"events": ("a", "b")}
    document = json.loads(truestack("report", path, "--json").stdout)
    assert (document["warnings"], document["warning_codes"]) == ([NESTED], ["diff-inherited"])
    assert (document["unsure"], document["unsure_codes"]) == ({NESTED: 2}, {"diff-inherited": 2})
    assert document["note_codes"] == ["merge-mixed-rates"]
    opened = api.load(path)
    assert {type(opened.warnings[0]), type(opened.samples()["unsure"][0])} == {str}
    assert opened.warning_codes[0] == opened.samples()["unsure_code"][0] == "diff-inherited"


@pytest.mark.parametrize(
    ("code", "arguments", "shown"),
    [
        (
            "diff-other-event",
            {"before": "a", "after": "b"},
            "the runs sampled different events: a and b",
        ),
        ("of-a-later-release", {"n": 1}, "saved words"),
        ("diff-other-event", {"before": "a", "after": "b", "later": 1}, "saved words"),
        ("diff-other-event", {"before": "a"}, "saved words"),
        ("diff-unequally-whole", {"before": "a", "after": None}, "saved words"),
    ],
)
def test_known_codes_get_today_s_words_and_others_keep_theirs(code, arguments, shown, tmp_path):
    path = Sketch().run_for(1, js("f", unsure=MIXED_RATES)).save(tmp_path / "p")
    with closing(sqlite3.connect(path)) as database, database:
        change = "UPDATE frame_states SET unsure = ?, unsure_code = ?, unsure_arguments = ?"
        database.execute(change, ["saved words", code, json.dumps(arguments)])
    store.save(store.load(path), path)
    reason = store.load(path).frames[0].unsure
    assert (reason, reason.code, reason.arguments) == (shown, code, arguments)


def test_a_bare_sentence_gets_its_code_back_if_it_has_one():
    assert from_sentence(str(MIXED_RATES)).code == MIXED_RATES.code
    assert to_json(from_sentence("Who knows.")) == {
        "code": "text",
        "arguments": {},
        "text": "Who knows.",
    }


def test_nested_reasons_cannot_grow_without_bound():
    saved = to_json(Reason("x" * 900))
    for _ in range(50):
        saved = {
            "code": INHERITED.code,
            "arguments": {"side": "x" * 900, "warning": saved},
            "text": "short",
        }
    assert len(from_json(saved)) < 2000


def test_no_two_codes_share_their_words():
    sentences = [wording() for wording in catalog().values() if not wording.parameters]
    assert len(set(sentences)) == len(sentences)
