"""Every command or option that a report suggests is run, and must open what it names."""

import io

import pytest

from tests.names import suggestions
from tests.names.shop import FRAMES, shop
from tests.support.memory import leaking_service
from tests.support.profiles import Sketch
from tests.support.waiting import TIMER, Timeline, slow_service
from truestack import store
from truestack.views.terminal.summary import print_summary


def after_recording(made, path):
    profile = made.build() if isinstance(made, Sketch) else made
    store.save(profile, path)
    print_summary(profile, text := io.StringIO(), file=path)
    return suggestions.suggested(text.getvalue())


@pytest.mark.parametrize(
    ("make", "option"), [(shop, "--lines"), (slow_service, "--time"), (leaking_service, "--metric")]
)
def test_each_shows_something(tmp_path, make, option):
    path = tmp_path / "it's here"
    found = after_recording(make(), path) | suggestions.of_every_view(path)
    assert any(option in each for each in found)
    for each in found:
        suggestions.follow(path, each)


def test_the_next_step_is_the_users_function_and_not_a_hotter_namesake(tmp_path):
    made = Sketch().run_for(30, FRAMES["parse"]).run_for(70, FRAMES["theirs"])
    (step,) = [each for each in after_recording(made, tmp_path / "p") if "--lines" in each]
    assert suggestions.follow(tmp_path / "p", step)["file"] == FRAMES["parse"].function.file


def test_the_next_step_of_a_blocked_program_shows_what_blocks_it(tmp_path):
    made = Timeline().spend(idle=10).compute(50, *TIMER, "cheap").block(900, *TIMER, "callGit")
    path = made.save(tmp_path / "p")
    print_summary(store.load(path), text := io.StringIO(), file=path)
    assert f"Next      truestack report {path} --metric blocked --top-down" in text.getvalue()
    assert text.getvalue().count(str(path)) == 2


def test_each_choice_opens_the_function_that_it_is_listed_for(tmp_path):
    path = shop().save(tmp_path / "p")
    listing = suggestions.run(path, "report", "--lines", "(anonymous)")[1]
    rows = [row for row in listing.splitlines() if row.startswith("  --lines")]
    opened = [suggestions.follow(path, *suggestions.suggested(row)) for row in rows]
    assert len({(each["file"], each["line"], each["column"]) for each in opened}) == len(rows) == 7
    for row, function in zip(rows, opened, strict=True):
        assert (function["title"] or function["name"]) in row
