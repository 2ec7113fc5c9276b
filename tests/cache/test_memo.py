"""What one run has worked out about a binary serves the next, and never another binary."""

import os
import shutil
import subprocess

import pytest

from tests.support import machine
from truestack import arch
from truestack.cache import folder, memo
from truestack.formats.elf import ElfFile
from truestack.pipeline.binary import Binary
from truestack.symbols import dwarf, symbol_table
from truestack.symbols.native import NativeSymbols


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    memo.save_all()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def build(path, name, *flags):
    source = f"int g(int); int {name}(int n) {{ return g(n) + g(n + 1); }}"
    command = [machine.program("gcc"), "-O1", "-shared", "-fPIC", *flags, "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def described(path):
    """The frames and the step at every byte of the code, as one run finds them."""
    elf = ElfFile.open(path)
    binary, text = Binary(arch.host(), elf, str(path), "/"), elf.section(".text")
    offsets = range(text.offset, text.offset + text.size)
    found = [(binary.frames(offset), binary.step(offset, True)) for offset in offsets]
    memo.save_all()
    return found


def names(path):
    return {frames[-1].function.name for frames, _ in described(path)}


@pytest.mark.parametrize("flags", [[], ["-g"], ["-Wl,--build-id=none"]])
def test_a_second_run_gives_the_same_without_working_it_out(tmp_path, monkeypatch, flags):
    path = build(tmp_path / "a.so", "first", *flags)
    expected = described(path)
    monkeypatch.delattr(NativeSymbols, "frames")
    assert repr(described(path)) == repr(expected)


@pytest.mark.parametrize("build_id", ["0x1234", "none"])
def test_a_rebuilt_binary_gets_its_own_names(tmp_path, build_id):
    path, flag = tmp_path / "a.so", f"-Wl,--build-id={build_id}"
    assert "first" in names(build(path, "first", flag))
    assert "other" in names(build(path, "other", flag))


def test_a_copy_is_named_with_its_own_path(tmp_path):
    path = build(tmp_path / "a.so", "first", "-Wl,--build-id")
    described(path)
    copy = shutil.copy2(path, tmp_path / "b.so")
    assert {frames[-1].function.module for frames, _ in described(copy)} == {str(copy)}


def test_a_debug_file_that_appears_later_is_used(tmp_path):
    path, objcopy = build(tmp_path / "a.so", "first", "-g"), machine.program("objcopy")
    subprocess.run([objcopy, "--only-keep-debug", path, tmp_path / "a.debug"], check=True)
    subprocess.run([objcopy, "-g", f"--add-gnu-debuglink={tmp_path}/a.debug", path], check=True)
    os.rename(tmp_path / "a.debug", tmp_path / "away")
    assert not any(frames[0].line for frames, _ in described(path))
    os.rename(tmp_path / "away", tmp_path / "a.debug")
    assert any(frames[0].line for frames, _ in described(path))


def test_names_without_lines_are_not_kept_when_the_index_could_not_be_built(tmp_path, monkeypatch):
    path = build(tmp_path / "a.so", "first", "-g")
    with monkeypatch.context() as patch:
        patch.setattr(dwarf, "build_index", lambda _: b"")
        assert not any(frames[0].line for frames, _ in described(path))
    assert any(frames[0].line for frames, _ in described(path))


def recalled(keys, answer):
    remembered = memo.Memo("numbers", int)
    found = [remembered.recall(key, lambda _: answer, key) for key in keys]
    memo.save_all()
    return found


def test_results_add_up_over_runs_until_there_are_too_many(monkeypatch):
    monkeypatch.setattr(memo, "MOST_ENTRIES", 3)
    assert recalled([1, 2], 10) == [10, 10]
    assert recalled([2, 3], 20) == [10, 20]
    assert recalled([1, 3, 4], 30) == [10, 20, 30]
    assert recalled([1, 4], 40) == [40, 30]


def test_results_of_another_truestack_are_ignored(monkeypatch):
    recalled([1], 10)
    monkeypatch.setattr(memo, "_our_fingerprint", lambda: 0)
    assert recalled([1], 20) == [20]


def test_a_path_that_is_not_utf8_costs_only_the_saving(tmp_path):
    path = build(tmp_path / os.fsdecode(b"\xff.so"), "first")
    assert described(path) == described(path)


def test_the_folder_holds_a_bounded_number_of_files(monkeypatch):
    monkeypatch.setattr(folder, "MAX_ENTRIES", 2)
    for age, key in enumerate("abc"):
        folder.put(key, b"x")
        os.utime(folder.location() / key, (age, age))
    assert sorted(os.listdir(folder.location())) == ["b", "c"]


@pytest.mark.parametrize("size", [0, 4, 4096])
def test_entries_of_zeros_are_rebuilt(tmp_path, size):
    path = build(tmp_path / "a.so", "first")
    expected = described(path)
    for entry in folder.location().iterdir():
        entry.write_bytes(bytes(size))
    assert repr(described(path)) == repr(expected)


def test_a_large_symbol_table_is_sorted_once_for_each_truestack(tmp_path, monkeypatch):
    def covering_symbols():
        elf = ElfFile.open(library)
        (table,), text = symbol_table.symbol_tables(elf), elf.section(".text")
        return [table.find(text.address + offset) for offset in range(text.size)]

    library = build(tmp_path / "lib.so", "first")
    uncached = covering_symbols()
    assert "first" in {symbol.name for symbol in uncached if symbol}
    sorts, sort = [], symbol_table._index
    monkeypatch.setattr(symbol_table, "_index", lambda *given: sorts.append(1) or sort(*given))
    monkeypatch.setattr(symbol_table, "_LEAST_SYMBOLS_TO_KEEP", 0)
    assert (covering_symbols(), covering_symbols(), len(sorts)) == (uncached, uncached, 1)
    monkeypatch.setattr(memo, "_our_fingerprint", lambda: 1)
    assert (covering_symbols(), len(sorts)) == (uncached, 2)
