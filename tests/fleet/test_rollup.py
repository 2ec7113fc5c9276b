"""A rollup loses nothing and counts nothing twice, whatever happens beside it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support.command import truestack
from tests.support.profiles import MS
from tests.support.rollups import (
    DATE,
    MIDNIGHT,
    finished,
    in_batches,
    plant,
    rows,
    small_files,
    whole_windows,
    write,
)
from truestack import load
from truestack.fleet import layout
from truestack.fleet.catalog import Day
from truestack.fleet.places import PlaceError, open_place
from truestack.fleet.places.folder import Folder
from truestack.fleet.rollup import with_duckdb
from truestack.fleet.rollup.builder import BuildError
from truestack.fleet.rollup.days import Outcome, roll_up
from truestack.fleet.rollup.with_duckdb import DuckDbBuilder

_KILLED = """
import os, signal
from truestack.cli.main import main
from truestack.fleet.places.folder import Folder
put = Folder.put_file
Folder.put_file = lambda *given: (put(*given), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


class Interrupted(Folder):
    """Calls `meanwhile` once, before the first operation on a key that holds `sign`."""

    def __init__(self, root, operation, sign, meanwhile):
        super().__init__(root)
        original = getattr(self, operation)

        def interrupted(keys, *rest):
            keys = keys if isinstance(keys, str) else list(keys)
            if sign in str(keys):
                setattr(self, operation, original)
                meanwhile()
            return original(keys, *rest)

        setattr(self, operation, interrupted)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    write(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "it's a [place]")


def roll(place, builder=None, warnings=None):
    place = place if isinstance(place, Folder) else open_place(place)
    warn = pytest.fail if warnings is None else warnings.append
    return roll_up(place, Day("shop", DATE), builder or DuckDbBuilder(), warn)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def age(folder, hours):
    for path in files(folder):
        os.utime(path, (time.time() - hours * 3600,) * 2)


def cpu_ms(folder, table):
    (row,) = rows(in_batches(folder, table), "sum(value) AS ns", "WHERE metric = 'cpu'")
    return json.loads(row)["ns"] / MS


def test_the_command_rolls_up_finished_days_once(folder, original):
    tomorrow = time.time() + 86_400
    later = write(folder, [0], start=tomorrow)
    other = write(folder, [0], "a", service="a/b")
    (mine := folder / layout.WINDOWS / f"service=shop/date={DATE}/notes.txt").write_text("mine")
    before = whole_windows(folder)

    said = truestack("rollup", folder, "--service", "shop").stderr
    assert said == f"truestack: rolled up 6 windows of shop on {DATE}\n"
    assert small_files(folder) == sorted(folder / key for key in later + other)
    assert rows(in_batches(folder)) == whole_windows(original)
    assert cpu_ms(folder, "samples_by_day") == cpu_ms(folder, "samples_by_hour") == 6 * 45 + 12

    assert "1 window of a/b" in truestack("rollup", folder).stderr
    unchanged = files(folder)
    assert "nothing to roll up" in truestack("rollup", folder).stderr
    assert files(folder) == unchanged

    truestack("rollup", folder, "--date", layout.date_of(int(tomorrow * 1e9)))
    assert not small_files(folder)
    assert whole_windows(folder) == before
    assert mine.read_text() == "mine"


def test_readers_see_the_same_at_each_stage(folder):
    def seen():
        whole = load(folder)
        chosen = [whole, load(folder, label="host=a"), whole.filter(metric="blocked")]
        tables = [each.functions() for each in chosen]
        return [dict(zip(each["name"], each["self_ms"], strict=True)) for each in tables]

    before, during = seen(), []
    assert before[0]["render"] == 6 * 30
    roll(Interrupted(folder, "delete", "/windows/", lambda: during.append(seen())))
    assert [before, before] == [*during, seen()]


def test_a_folder_without_windows_is_an_error(tmp_path):
    assert "holds no windows" in truestack("rollup", tmp_path, status=1).stderr


def test_a_misspelt_service_fails_and_the_others_are_still_done(folder):
    said = truestack("rollup", folder, "--service", "shpo", "--service", "shop", status=1).stderr
    assert "no window is of the service 'shpo'; there are 'shop'" in said
    assert not small_files(folder)


def test_a_lack_of_memory_is_told_and_changes_nothing(folder):
    before = files(folder)
    said = truestack("rollup", folder, "--memory", "10K", status=1).stderr
    assert f"cannot roll up shop on {DATE}: Out of Memory" in said
    assert files(folder) == before


@pytest.mark.exhaustive
def test_a_large_day_takes_several_batches_and_parts(folder, original, monkeypatch):
    monkeypatch.setattr(with_duckdb, "WINDOWS_IN_A_PART", 2)
    builder = DuckDbBuilder()
    builder.most_windows = 4
    assert roll(folder, builder) == Outcome(rolled=6)
    assert [len(batch["window_files"]) for batch in finished(folder)] == [2, 1]
    assert whole_windows(folder) == whole_windows(original)
    for part in in_batches(folder):
        starts = {json.loads(row)["start_ns"] for row in rows([part], "start_ns")}
        assert layout.parse(str(part.relative_to(folder))).starts_ns == (min(starts), max(starts))


def test_late_and_repeated_windows(folder):
    late = []
    assert roll(Interrupted(folder, "put", "done", lambda: late.extend(write(folder, [7])))).rolled
    # A watcher that saw no answer sends a window again.
    write(folder, [0], "a")
    write(folder, [1], "c")
    assert roll(folder) == Outcome(rolled=1, cleared=1)
    assert late
    assert not small_files(folder)
    assert sorted(whole_windows(folder).values()) == [1] * 9


def test_damaged_files_are_told_and_kept(folder, original):
    cut, flipped, sound = small_files(folder)[:3]
    expected = whole_windows(folder) - rows([cut, flipped])
    cut.write_bytes(cut.read_bytes()[:-100])
    flipped.write_bytes(flipped.read_bytes().replace(b"PAR1\x15", b"PAR1\x14"))
    key = str(sound.relative_to(folder))
    planted = [folder / plant(folder, key, data) for data in (b"text", b"", sound.read_bytes())]
    bad = sorted([cut, flipped, *planted])

    for rolled in 4, 0:
        warnings = []
        assert roll(folder, warnings=warnings) == Outcome(rolled, damaged=5)
        assert warnings == [f"skipped {each.relative_to(folder)}, which is damaged" for each in bad]
        assert small_files(folder) == bad
        assert rows(in_batches(folder)) == expected


@pytest.mark.exhaustive
def test_each_state_that_a_kill_can_leave_is_whole(folder, original, tmp_path):
    states = []

    class Photographed(Folder):
        def _write(self, key, fill):
            super()._write(key, fill)
            states.append(shutil.copytree(folder, tmp_path / str(len(states))))

        def delete(self, keys):
            for key in keys:
                super().delete([key])
                states.append(shutil.copytree(folder, tmp_path / str(len(states))))

    roll(Photographed(folder))
    expected = whole_windows(original)
    for state in states:
        assert whole_windows(state).keys() == expected.keys()
    first_finished = next(place for place, state in enumerate(states) if finished(state))
    for place in 0, first_finished - 1, first_finished, first_finished + 3:
        roll(states[place])
        assert whole_windows(states[place]) == expected
        assert not small_files(states[place])


@pytest.mark.exhaustive
def test_what_a_killed_rollup_leaves_goes_after_a_day(folder, original, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    variables = os.environ | {"TMPDIR": str(scratch)}
    killed = subprocess.run([sys.executable, "-c", _KILLED, "rollup", folder], env=variables)
    assert killed.returncode == -signal.SIGKILL
    assert list(scratch.rglob("*.parquet"))
    (abandoned,) = folder.glob("*/daily/*/*/*")

    truestack("rollup", folder, env=variables)
    assert not list(scratch.rglob("*.parquet"))
    assert abandoned.exists()
    age(folder, 25)
    roll(folder)
    assert not abandoned.exists()
    assert whole_windows(folder) == whole_windows(original)


@pytest.mark.parametrize(
    ("operation", "sign"), [("as_files", "/windows/"), ("put_file", "/"), ("delete", "/windows/")]
)
def test_another_rollup_comes_between(folder, original, operation, sign):
    roll(Interrupted(folder, operation, sign, lambda: roll(folder)))
    assert whole_windows(folder) == whole_windows(original)
    assert len(list(folder.glob("*/daily/*/*/*"))) == 1


@pytest.mark.exhaustive
def test_two_that_finish_together_leave_one_batch_in_the_end(folder, original):
    roll(Interrupted(folder, "put", "done", lambda: roll(folder)))
    roll(folder)
    first, _ = finished(folder)
    age(folder, 2)
    roll(folder)
    assert finished(folder) == [first]
    assert whole_windows(folder) == whole_windows(original)


def test_retention_takes_a_window_as_it_is_read(folder, monkeypatch):
    oldest, sound_files = small_files(folder)[0], with_duckdb.catalog.sound_files
    expected = whole_windows(folder) - rows([oldest])

    def then_removed(*arguments):
        verdict = sound_files(*arguments)
        oldest.unlink(missing_ok=True)
        return verdict

    monkeypatch.setattr(with_duckdb.catalog, "sound_files", then_removed)
    assert roll(folder) == Outcome(rolled=5)
    assert whole_windows(folder) == expected


def test_no_window_goes_for_a_batch_that_lost_a_table(folder, original):
    def remove_a_table():
        shutil.rmtree(next(folder.glob("*/daily/*/*/*/stacks")))

    with pytest.raises(BuildError, match="were removed"):
        roll(Interrupted(folder, "put", "done", remove_a_table))
    assert whole_windows(folder) == whole_windows(original)
    assert not (folder / layout.DAILY).exists()


@pytest.mark.exhaustive
def test_a_batch_stays_if_its_last_write_only_seemed_to_fail(folder, original):
    class Unanswered(Folder):
        def put(self, key, data):
            super().put(key, data)
            roll(folder)
            raise PlaceError("timed out")

    with pytest.raises(PlaceError):
        roll(Unanswered(folder))
    assert whole_windows(folder) == whole_windows(original)


@pytest.mark.parametrize("victim", ["done.json", "window_files/*"])
def test_a_damaged_batch_replaces_no_windows(folder, original, victim):
    roll(folder)
    (path,) = folder.glob(f"*/daily/*/*/*/{victim}")
    path.write_bytes(path.read_bytes()[:-20])
    shutil.copytree(original, folder, dirs_exist_ok=True)
    warnings = []
    assert roll(folder, warnings=warnings) == Outcome(rolled=6)
    assert warnings == [
        f"{path.relative_to(folder)} is damaged or gone, so its batch replaces no windows"
    ]


@pytest.mark.exhaustive
def test_in_an_object_store(s3_place, tmp_path):
    write(s3_place, service="a b")
    write(tmp_path / "local", service="a b")
    write(s3_place, [0], "a", service="a b", start=MIDNIGHT + 86_400)
    assert "rolled up 6 windows" in truestack("rollup", s3_place, "--date", DATE).stderr
    place, copy = open_place(s3_place), Folder(tmp_path / "copy")
    for entry in place.list():
        copy.put(entry.key, place.get(entry.key))
    assert rows(in_batches(copy.folder)) == whole_windows(tmp_path / "local")
    assert len(small_files(copy.folder)) == 1
