"""Code that a runtime finds when it is asked, and what becomes of it when its answers expire."""

from tests.pipeline.test_replay import CODE, sample, start
from tests.support.replays import MS, batch, new_replay, paths
from truestack.model.code import Code, FoundCode, FoundCodeExpired, Step
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.profile import End
from truestack.runtimes.runtime import Runtime


class Named(Code):
    def __init__(self, name):
        self.name, self.times_named = name, 0

    def frames(self, offset):
        self.times_named += 1
        return [Frame(Function(self.name, Kind.JIT, Owner.OWN))]

    def step(self, offset, interrupted):
        return Step(None, End.ROOT)


def replay_answers(folder, monkeypatch, answers):
    """One sample for each answer, with an expiry between them."""
    times = [10 * (index + 1) for index in range(len(answers))]
    expiries = [FoundCodeExpired((time + 5) * MS, misses_too=True) for time in times]
    given = (code and FoundCode(code, 0) for code in answers)
    monkeypatch.setattr(Runtime, "code_at", lambda _, address: next(given))
    monkeypatch.setattr(Runtime, "read", lambda _, final: expiries)
    replay = new_replay(folder)
    replay.feed(batch(start(folder), [sample(time, CODE) for time in times]))
    return [path.split()[-1] for path in paths(replay.finish(0))]


def test_each_expiry_brings_a_new_answer_also_where_there_was_none(tmp_path, monkeypatch):
    answers = [Named("old"), None, Named("new"), Named("newer")]
    assert replay_answers(tmp_path, monkeypatch, answers) == ["old", "[unknown]", "new", "newer"]


def test_an_answer_that_is_repeated_is_named_once(tmp_path, monkeypatch):
    code = Named("same")
    assert replay_answers(tmp_path, monkeypatch, [code] * 40) == ["same"] * 40
    assert code.times_named == 1
