"""Limits remove a service's oldest files, and nothing else."""

import os
import time

import pytest

from tests.support.profiles import APP, Sketch
from truestack.fleet import layout
from truestack.fleet.destination import Origin, Window
from truestack.fleet.places import open_place
from truestack.fleet.watching import retention, storage
from truestack.fleet.watching.retention import RENEWAL_SECONDS, Limits, Retention
from truestack.fleet.watching.storage import Storage

HOUR, DAY = 3600, 86400
# Noon, long ago.
NOW = 18_000 * DAY + 12 * HOUR


def keys(place):
    return {entry.key for entry in place.list()}


def put_window(place, age, service="shop", size=1000):
    start = (NOW - age) * 10**9
    key = layout.WindowKey(service, layout.date_of(start), start, start + 10**9, "0" * 16, "0" * 8)
    place.put(key.key, bytes(size))
    return key.key


def put_source(place, age, size=100):
    key = layout.SourceKey("shop", f"{age:016x}").key
    place.put(key, bytes(size))
    os.utime(place.folder / key, (NOW - age, NOW - age))
    return key


def put_batch(place, age, *, is_done=True):
    done = layout.BatchKey("shop", layout.date_of((NOW - age) * 10**9), layout.new_batch_id())
    files = [done._replace(table="windows", name="part-0.parquet").key, done.key][: 1 + is_done]
    for key in files:
        place.put(key, bytes(500))
    return files


@pytest.fixture
def place(tmp_path):
    return open_place(tmp_path)


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_the_oldest_windows_go_and_only_ours(kind, place, request, monkeypatch):
    monkeypatch.setattr(retention, "_MOST_AT_ONCE", 3)
    place = place if kind == "folder" else open_place(request.getfixturevalue("s3_place"))
    windows = [put_window(place, age * 6 * HOUR) for age in range(1, 13)]
    oldest_folder = windows[-1].rpartition("/")[0]
    foreign = {"a.parquet", f"{oldest_folder}/mine.parquet", f"{windows[-1]}.bak"}
    for key in foreign:
        place.put(key, bytes(50_000))
    foreign.add(put_window(place, 99 * DAY, service="shop2", size=50_000))

    Retention(place, "shop", Limits(most_bytes=4500)).enforce(NOW)
    assert keys(place) == {*windows[:4], *foreign}
    Retention(place, "shop", Limits(most_seconds=13 * HOUR)).enforce(NOW)
    assert keys(place) == {*windows[:2], *foreign}
    Retention(place, "shop", Limits(most_bytes=1)).enforce(NOW)
    assert keys(place) == {windows[0], *foreign}


def test_a_linked_folder_is_not_entered(tmp_path):
    place, archive = open_place(tmp_path / "place"), open_place(tmp_path / "archive")
    put_window(place, HOUR)
    day = (kept := put_window(archive, 9 * DAY)).rpartition("/")[0]
    (place.folder / day).symlink_to(archive.folder / day)
    Retention(place, "shop", Limits(1, DAY)).enforce(NOW)
    assert keys(archive) == {kept}


@pytest.mark.parametrize("limits", [Limits(most_bytes=2300), Limits(most_seconds=11 * HOUR)])
def test_a_source_outlasts_every_window_that_can_need_it(place, limits):
    put_window(place, 30 * HOUR)
    put_source(place, 30 * HOUR)
    # A writer may use a text for an hour after it was put, without putting it again.
    kept = {put_window(place, 10 * HOUR), put_source(place, 11 * HOUR)}
    kept |= {put_window(place, HOUR), put_source(place, HOUR)}
    Retention(place, "shop", limits).enforce(NOW)
    assert keys(place) == kept


def test_a_source_that_is_renewed_after_the_listing_stays(place, monkeypatch):
    put_window(place, 9 * DAY)
    source, delete = put_source(place, 9 * DAY), place.delete

    def delete_beside_a_writer(doomed):
        os.utime(place.folder / source, (NOW, NOW))
        delete(doomed)

    monkeypatch.setattr(place, "delete", delete_beside_a_writer)
    Retention(place, "shop", Limits(most_seconds=DAY)).enforce(NOW)
    assert keys(place) == {source}


def test_a_rolled_up_day_goes_whole_with_its_mark_first_once_all_of_it_is_old(place, monkeypatch):
    part, mark = put_batch(place, 3 * DAY)
    kept = {*put_batch(place, 2 * DAY), *put_batch(place, 3 * DAY, is_done=False)}
    # Of that day's first hour, which is itself older than the limit.
    kept.add(put_source(place, 2 * DAY + 12 * HOUR))
    deleted, delete = [], place.delete
    monkeypatch.setattr(place, "delete", lambda x: (deleted.extend(x := list(x)), delete(x)))
    Retention(place, "shop", Limits(most_seconds=2 * DAY)).enforce(NOW)
    assert (deleted, keys(place)) == ([mark, part], kept)


def store(destination, number, text="function main() {}", dropped=0):
    made = Sketch({APP: text}, started=time.time() - 1000 + number, wall_ns=10**9)
    made.run_for(5, "main")
    window = Window(made.build(), Origin("host", "shop"), "00", number, dropped)
    for parcel in (parcels := destination.pack(window)):
        destination.send(parcel)
    return len(parcels)


def sources(place):
    return list(place.list(layout.SOURCES))


def test_a_text_is_stored_once_and_renewed_while_it_is_used(place, monkeypatch):
    one, other = (Storage(place, "shop", Limits(), print) for _ in range(2))
    assert [store(one, number) for number in range(3)] == [2, 1, 1]
    first = sources(place)
    store(other, 3)
    assert sources(place) == first

    os.utime(place.folder / first[0].key, (NOW, NOW))
    later = time.monotonic() + RENEWAL_SECONDS + 1
    monkeypatch.setattr(storage.time, "monotonic", lambda: later)
    store(one, 4)
    assert [each.modified >= first[0].modified for each in sources(place)] == [True]


def test_texts_go_again_after_windows_were_dropped(place):
    destination = Storage(place, "shop", Limits(), print)
    store(destination, 0)
    place.delete([each.key for each in sources(place)])
    store(destination, 1, dropped=1)
    store(destination, 2)
    assert len(sources(place)) == 1


def test_the_size_holds_after_each_window_even_if_every_text_is_new(place):
    said, most = [], 200_000
    destination = Storage(place, "shop", Limits(most_bytes=most), said.append)
    for number in range(30):
        store(destination, number, os.urandom(10_000).hex())
        assert sum(each.size for each in place.list()) <= most
    assert 1 < len(list(place.list(layout.WINDOWS))) < 30
    assert ["source texts are left out" in each for each in said] == [True]
