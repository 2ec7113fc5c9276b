import io
import random

from tests.support.profiles import Sketch, js
from truestack.analysis import summing
from truestack.model.profile import End
from truestack.views.terminal.summary import print_summary


def summary(profile):
    print_summary(profile, stream := io.StringIO())
    return stream.getvalue()


def test_summing_first_changes_nothing_in_a_summary(monkeypatch):
    chance, sketch = random.Random(1), Sketch(events=["cpu-clock", "faults"])
    threads = [0, sketch.thread(100, 101, "worker"), sketch.thread(200, 200, "child")]
    for _ in range(300):
        sketch.run_for(
            chance.randint(1, 9),
            *map(js, chance.choices("abc", k=chance.randint(1, 3))),
            thread=chance.choice(threads),
            end=chance.choice([End.ROOT] * 5 + [End.BAD_FRAME, End.NO_STACK]),
            weight_ns=chance.choice([0, 10**6, 10**6, 5 * 10**6]),
            event=int(chance.random() < 0.1),
            count=chance.randint(1, 2),
        )
    profile = sketch.deopt(js("a")).builder.build()
    expected = summary(profile)
    monkeypatch.setattr(summing, "_WORTH_SUMMING", 0)
    assert len(summing.summed(profile).samples) < 0.7 * len(profile.samples)
    assert summary(profile) == expected
