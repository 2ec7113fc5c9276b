"""Windows wait, are retried and are counted, whatever their destination does."""

import os
import threading
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.capturing import eventually
from truestack.fleet.destination import Origin, Rejected, Unavailable, Window, retry_after_seconds
from truestack.fleet.watching import spool as spool_module
from truestack.fleet.watching.courier import Backoff, Courier
from truestack.fleet.watching.spool import BLOCK, Spool
from truestack.fleet.watching.spool_folder import SpoolFolder

PATIENCE_S = 60


def emptied(spool):
    parcels = []
    while (parcel := spool.take()) is not None:
        parcels.append(parcel)
        spool.settle(arrived=True)
    return parcels


def test_a_full_spool_drops_its_oldest_windows_whole(tmp_path):
    spool = Spool(SpoolFolder(tmp_path), 4 * BLOCK)
    for name in b"a", b"b", b"c":
        spool.add([name + b"1", name + b"2"], tells=0)
    assert len(list(tmp_path.rglob("*.parcel"))) == 4
    assert (spool.dropped, emptied(spool)) == (1, [b"b1", b"b2", b"c1", b"c2"])


def test_the_next_watcher_inherits_windows_and_the_count_but_not_a_living_ones(tmp_path):
    living, dead = (Spool(SpoolFolder(tmp_path), 2 * BLOCK) for _ in range(2))
    living.add([b"living"], tells=0)
    for parcel in b"1", b"2", b"3":
        dead.add([parcel], tells=0)
    dead.close()

    heir = Spool(SpoolFolder(tmp_path), 2 * BLOCK)
    assert (heir.dropped, emptied(heir), emptied(living)) == (1, [b"2", b"3"], [b"living"])
    heir.add([b"4"], tells=1)
    emptied(heir)
    heir.close()
    living.close()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("damage", [b"", bytes(4), bytes(9)])
def test_a_parcel_that_a_power_cut_damaged_is_counted_and_not_sent(tmp_path, damage):
    spool = Spool(SpoolFolder(tmp_path), 9 * BLOCK)
    spool.add([b"first"], tells=0)
    spool.add([b"second"], tells=0)
    min(tmp_path.rglob("*.parcel")).write_bytes(damage)
    assert (emptied(spool), spool.dropped) == ([b"second"], 1)


def test_without_a_disk_memory_is_bounded_and_the_end_counts_what_was_in_it(monkeypatch):
    monkeypatch.setattr(spool_module, "MOST_IN_MEMORY", 3 * BLOCK)
    spool = Spool(None, 100 * BLOCK)
    for _ in range(10):
        spool.add([b"window"], tells=0)
    assert (len(spool), spool.lost) == (3, 7)
    spool.close()
    assert (len(spool), spool.lost) == (0, 10)


@given(st.lists(st.sampled_from(["add", "add", "take", "arrive", "refuse", "fail"]), max_size=80))
def test_each_window_arrives_or_is_counted_exactly_once(steps):
    spool, made, arrived, told, on_its_way = Spool(None, 3 * BLOCK), 0, 0, 0, None
    for step in [*steps, *["take", "arrive"] * 4]:
        if step == "add":
            made += 1
            spool.add([b"%d" % spool.dropped], tells=spool.dropped)
        elif on_its_way is None:
            on_its_way = spool.take() if step == "take" else None
        elif step != "take":
            if step == "arrive":
                arrived, told = arrived + 1, told + int(on_its_way)
            spool.put_back() if step == "fail" else spool.settle(arrived=step == "arrive")
            on_its_way = None
    assert len(spool) == 0
    assert made - arrived == told + spool.dropped == spool.lost


class Receiver:
    """Raises each of `answers` in turn, and then takes all."""

    name = "receiver"

    def __init__(self, *answers):
        self.answers, self.attempts, self.taken = list(answers), [], []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def pack(self, window):
        return [b"%d %d" % (window.number, window.dropped)]

    def send(self, parcel):
        self.attempts.append(time.monotonic())
        self.may_answer.wait(PATIENCE_S)
        if self.answers:
            raise self.answers.pop(0)
        self.taken.append(tuple(map(int, parcel.split())))


def courier_for(receiver, spool=None):
    said, spool = [], Spool(None, 3 * BLOCK) if spool is None else spool
    return Courier(receiver, spool, said.append, Backoff(0.001, 0.01)), said


def window(number):
    return Window(None, Origin("host", "service"), "00", number)


def test_windows_are_retried_in_order_and_no_sooner_than_asked():
    receiver = Receiver(Unavailable("down"), Unavailable("429", retry_after=0.3), Unavailable("x"))
    courier, said = courier_for(receiver)
    for number in range(3):
        courier.post(window(number))
    eventually(lambda: len(receiver.taken) == 3)
    courier.close(time.monotonic() + PATIENCE_S)
    assert receiver.taken == [(0, 0), (1, 0), (2, 0)]
    assert receiver.attempts[2] - receiver.attempts[1] >= 0.3
    assert said == ["receiver: windows wait in the spool: down", "receiver: it takes windows again"]


@pytest.mark.parametrize("failure", [Rejected("400"), KeyError("a bug")])
def test_a_refused_window_is_not_retried_and_a_later_one_tells(failure):
    receiver, spool = Receiver(failure), Spool(None, 3 * BLOCK)
    courier, said = courier_for(receiver, spool)
    courier.post(window(0))
    eventually(lambda: spool.dropped)
    courier.post(window(1))
    courier.close(time.monotonic() + PATIENCE_S)
    assert receiver.taken == [(1, 1)]
    assert said[-1] == "receiver: 1 window was dropped"


def test_a_receiver_that_hangs_holds_nothing_up_and_learns_what_it_missed():
    receiver = Receiver()
    receiver.may_answer.clear()
    courier, _ = courier_for(receiver)
    courier.post(window(0))
    eventually(lambda: receiver.attempts)
    for number in range(1, 20):
        courier.post(window(number))
    assert receiver.taken == []
    receiver.may_answer.set()
    eventually(lambda: len(receiver.taken) == 3)
    courier.post(window(20))
    courier.close(time.monotonic() + PATIENCE_S)
    assert [number for number, _ in receiver.taken] == [0, 18, 19, 20]
    assert sum(dropped for _, dropped in receiver.taken) == 17


def test_the_end_does_not_break_a_retry_after(tmp_path):
    receiver = Receiver(Unavailable("429", retry_after=3000))
    courier, said = courier_for(receiver, Spool(SpoolFolder(tmp_path), 3 * BLOCK))
    courier.post(window(0))
    eventually(lambda: said)
    courier.close(time.monotonic() + PATIENCE_S)
    assert len(receiver.attempts) == 1
    assert emptied(Spool(SpoolFolder(tmp_path), 3 * BLOCK)) == [b"0 0"]


def test_pauses_double_up_to_a_limit_and_differ_between_hosts():
    for failures, most in (1, 1), (2, 2), (5, 16), (7, 60), (10**6, 60):
        pauses = {Backoff().seconds(failures, None) for _ in range(20)}
        assert most / 2 <= min(pauses) < max(pauses) <= most
    assert 3600 < Backoff().seconds(1, float("inf")) <= 3601


def test_retry_after_is_seconds_or_a_date():
    assert retry_after_seconds(" 120 ") == 120
    assert 3000 < retry_after_seconds(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert retry_after_seconds("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert {retry_after_seconds(each) for each in (None, "", "-1", "soon", "²")} == {None}
