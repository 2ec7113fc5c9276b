"""A folder and a real object store must behave alike."""

import os
import time

import pytest

from tests.support.object_store import KEY
from truestack.fleet.places import PlaceError, open_place


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "folder":
        return open_place(tmp_path / "not yet" / "made")
    return open_place(request.getfixturevalue("s3_place"))


def keys(place, prefix=""):
    return sorted(entry.key for entry in place.list(prefix))


def test_files_are_put_listed_read_and_removed(place):
    assert (keys(place), place.folders(), place.stat("a/one")) == ([], [], None)
    began = time.time()
    for key in "a/one", "a/b/two", "ab/three":
        place.put(key, b"replaced")
        place.put(key, key.encode())

    assert keys(place) == ["a/b/two", "a/one", "ab/three"]
    assert keys(place, "a") == keys(place, "a/") == ["a/b/two", "a/one"]
    assert (place.folders(), place.folders("a")) == (["a", "ab"], ["b"])
    assert place.get("a/b/two") == b"a/b/two"
    for entry in place.stat("ab/three"), *place.list("ab"):
        assert entry[:2] == ("ab/three", 8)
        assert began - 2 <= entry.modified <= time.time() + 1

    place.delete(["a/b/two", "a/one", "never/there"])
    assert keys(place) == ["ab/three"]
    with pytest.raises(FileNotFoundError):
        place.get("a/one")


def test_a_key_with_escapes_comes_back_as_it_was_given(place):
    key = "service=..%2Fa%20b%25%C3%A9/date=2030-05-17/x.parquet"
    place.put(key, b"data")
    assert keys(place) == keys(place, key.partition("/")[0]) == [key]
    assert place.folders() == [key.partition("/")[0]]
    assert place.get(key) == b"data"
    place.delete([key])
    assert keys(place) == []


def test_a_large_file_goes_there_and_back(place, tmp_path):
    (large := tmp_path / "large").write_bytes(os.urandom(11 << 20))
    place.put_file("day/large", large)
    with place.as_files(["day/gone", "day/large"]) as (gone, copy):
        assert gone is None
        assert copy.read_bytes() == large.read_bytes()


@pytest.mark.parametrize("key", ["../out", "/etc/x", "a//b", "a/./b", "a/\0", ""])
def test_a_key_cannot_lead_out_of_its_place(place, key):
    with pytest.raises(PlaceError, match="not the name of a file"):
        place.put(key, b"")


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    place = open_place(tmp_path)
    place.put("file", b"old")

    def full(_):
        assert keys(place) == ["file"]
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(os, "fdatasync", full)
    with pytest.raises(PlaceError, match="No space left"):
        place.put("file", b"new")
    assert (os.listdir(tmp_path), place.get("file")) == (["file"], b"old")


def test_only_what_a_writer_abandoned_long_ago_is_swept(tmp_path):
    old, new, other = ".truestack-0123456789ab.tmp", ".truestack-ba9876543210.tmp", "notes.tmp"
    for name in old, new, other:
        (tmp_path / name).touch()
    for name in old, other:
        os.utime(tmp_path / name, (0, 0))
    open_place(tmp_path).sweep()
    assert set(os.listdir(tmp_path)) == {new, other}


def test_a_wrong_secret_is_told_without_any_credential(s3_place, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(PlaceError, match=r"403 Forbidden \(SignatureDoesNotMatch\)") as raised:
        open_place(s3_place).put("file", b"")
    assert KEY not in str(raised.value)
    assert "wrong-secret" not in str(raised.value)


def test_without_credentials_it_says_which_to_set(s3_place, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(PlaceError, match="set AWS_ACCESS_KEY_ID"):
        open_place(s3_place)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("gs://b/x", "gs:// is not supported"),
        ("s3://", "name of a bucket"),
        # As a `Path` spells them, which must not make a local folder.
        ("gs:/b/x", "gs:// is not supported"),
        ("s3:/", "name of a bucket"),
    ],
)
def test_other_urls_are_refused(url, words):
    with pytest.raises(PlaceError, match=words):
        open_place(url)
