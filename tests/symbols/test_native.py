import json
import lzma
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import machine
from truestack.cache import folder as cache
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile
from truestack.symbols import dwarf
from truestack.symbols.native import NativeSymbols

PROGRAMS = Path(__file__).with_name("programs")
VOLUME = "geometry::Box<int>::volume"


def run(tool, *arguments, **options):
    return subprocess.check_output([machine.program(tool), *arguments], text=True, **options)


def symbols_of(path, seen_as=None, root="/"):
    return NativeSymbols(ElfFile.open(path), str(seen_as or path), str(root))


def address_of(path, name):
    return int(re.search(rf"^(\w+) . {re.escape(name)}(\(|$)", run("nm", "-C", path), re.M)[1], 16)


def text_of(path):
    text = ElfFile.open(path).section(".text")
    return range(text.address, text.address + text.size)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "names"
    run("g++", "-O2", "-g", "-Wl,--build-id", PROGRAMS / "names.cpp", "-o", path)
    return path


@pytest.fixture
def split(program, tmp_path):
    """A stripped binary with a link to its debug file, which is beside it."""
    binary, debug = tmp_path / "names", tmp_path / "names.debug"
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, binary)
    return binary, debug


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-gdwarf-4", "-gz"]])
def test_lines_and_inlines_equal_llvm_symbolizers(flags, tmp_path):
    path = tmp_path / "names"
    run("g++", "-O2", "-g", *flags, PROGRAMS / "names.cpp", "-o", path)
    symbols, addresses = symbols_of(path), text_of(path)
    output = run("llvm-symbolizer", "--output-style=JSON", "-e", path, *map(hex, addresses))
    compared = []
    for address, answer in zip(addresses, json.loads(output), strict=True):
        expected = [(os.path.normpath(f["FileName"]), f["Line"]) for f in answer["Symbol"]]
        frames = symbols.frames(address)
        assert [frame.inlined for frame in frames] == [True] * (len(frames) - 1) + [False]
        if expected[0][1] and symbols.symbol(address):
            compared.append([(frame.function.file, frame.line) for frame in frames] == expected)
    assert len(compared) > 500
    assert sum(compared) > 0.99 * len(compared)


def test_sparse_dwarf_is_indexed_only_when_an_address_needs_it(tmp_path, cache_folder):
    (tmp_path / "bulk.c").write_text("char bulk[1 << 22] = {1}; int bare(void) { return bulk[9]; }")
    run("gcc", "-c", "bulk.c", cwd=tmp_path)
    flags = ["-g", "-O1", "-Wl,--build-id=none"]
    run("g++", *flags, PROGRAMS / "names.cpp", "bulk.o", "-o", "mixed", cwd=tmp_path)
    symbols = symbols_of(path := tmp_path / "mixed")
    assert symbols.frames(address_of(path, "bare"))[0].function.name == "bare"
    assert not cache_folder.exists()
    assert symbols.frames(address_of(path, VOLUME))[-1].line == 13
    assert len(os.listdir(cache_folder)) == 1


def test_inlined_functions_have_their_names(program):
    symbols = symbols_of(program)
    chains = {tuple(f.function.name for f in symbols.frames(each)) for each in text_of(program)}
    assert ("geometry::square", "geometry::cube", VOLUME) in chains
    assert {("hidden",), ("geometry::Box<int>::operator<",)} <= {chain[-1:] for chain in chains}
    assert "geometry::sorted<geometry::Box<int>>" in {chain[-1] for chain in chains}


def test_symbols_cover_what_nm_says_in_node():
    path = Path(machine.node()).resolve()
    path = next(path.parents[1].glob("lib/libnode.so.*"), path)
    table = [] if ElfFile.open(path).section(".symtab") else ["-D"]
    rows = re.findall(r"^(\w+) (\w+) [tTW] ", run("nm", "-S", *table, path), re.M)
    symbols = symbols_of(path)
    for start, size in random.Random(1).sample([(int(a, 16), int(b, 16)) for a, b in rows], 500):
        found = symbols.symbol(start + size - 1)
        assert start <= found.start
        assert found.start + found.size == start + size
        assert not found.name.startswith("_Z")


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_sizes_labels_and_aliases(compiler, tmp_path):
    path = tmp_path / "labels.so"
    run(compiler, "-shared", "-nostdlib", PROGRAMS / "labels.S", "-o", path)

    def names():
        symbols = symbols_of(path)
        return [found and found.name for found in map(symbols.symbol, text_of(path)[4::8])]

    assert names() == [
        *["without_size"] * 2,
        *["local_function"] * 2,
        *["outer", "outer", "nested", "outer"],
        *["alias", "alias", None, None],
        *["after_gap"] * 2,
    ]
    run(compiler, "-s", "-shared", "-nostdlib", PROGRAMS / "labels.S", "-o", path)
    assert names() == [*[None] * 4, *["outer"] * 4, "alias", "alias", *[None] * 4]


@pytest.mark.parametrize(
    ("prefix", "flags"),
    [
        ("", []),
        ("x86_64-linux-gnu-", ["-fcf-protection", "-Wl,-z,ibtplt"]),
        ("", ["-Wl,-z,now"]),
        ("aarch64-linux-gnu-", []),
        ("aarch64-linux-gnu-", ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"]),
    ],
)
def test_plt_stubs_are_named_as_objdump_names_them(prefix, flags, tmp_path):
    path = tmp_path / "calls"
    source = "int puts(const char *), rand(); int main() { return puts(0) + rand(); }"
    run(f"{prefix}gcc", "-w", *flags, "-xc", "-", "-o", path, input=source)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run(f"{prefix}objdump", "-d", path), re.M)
    symbols = symbols_of(path)
    assert {"puts@plt", "rand@plt"} <= {name for _, name in stubs}
    for start, name in stubs:
        assert symbols.symbol(int(start, 16) + 5)[:2] == (name, int(start, 16))
    assert symbols.symbol(ElfFile.open(path).section(".plt").address + 8) is None


def test_a_stripped_function_is_unknown_under_one_name(program, split):
    binary, debug = split
    debug.unlink()
    start = address_of(program, VOLUME)
    [frame] = symbols_of(binary).frames(start + 3)
    assert frame.function.name == f"[unknown names+{start:#x}]"
    assert frame.function.file == frame.function.module == str(binary)


@pytest.mark.parametrize(
    "place",
    [
        "app/names.debug",
        "app/.debug/names.debug",
        "usr/lib/debug/app/names.debug",
        "usr/lib/debug/.build-id/{0:.2}/{1}.debug",
    ],
)
def test_a_debug_file_is_found_under_the_targets_root(program, split, tmp_path, place):
    binary, debug = split
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", binary))[1]
    os.renames(debug, tmp_path / "root" / place.format(build_id, build_id[2:]))
    frame = symbols_of(binary, "/app/names", tmp_path / "root").frames(address_of(program, VOLUME))
    assert (frame[-1].function.name, frame[-1].line) == (VOLUME, 13)


def test_the_debug_file_of_another_build_is_refused(split):
    binary, debug = split
    build_id = ElfFile.open(debug).build_id
    debug.write_bytes(debug.read_bytes().replace(build_id, build_id[::-1]))
    assert symbols_of(binary).debug_elf is None


def test_without_a_build_id_the_checksum_decides(split):
    binary, debug = split
    run("objcopy", "--remove-section=.note.gnu.build-id", binary)
    assert ElfFile.open(binary).build_id is None
    assert symbols_of(binary).debug_elf is not None
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert symbols_of(binary).debug_elf is None


def test_mini_debug_info_names_local_functions(program, split):
    binary, debug = split
    run("objcopy", "--strip-debug", debug)
    debug.write_bytes(lzma.compress(debug.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={debug}", binary)
    assert symbols_of(binary).symbol(address_of(program, "hidden")).name == "hidden"


def test_the_vdso_is_named_from_its_bytes():
    maps = Path("/proc/self/maps").read_text(errors="replace")
    start, end = re.search(r"(\w+)-(\w+) .*\[vdso\]", maps).groups()
    with open("/proc/self/mem", "rb") as memory:
        memory.seek(int(start, 16))
        elf = ElfFile(memory.read(int(end, 16) - int(start, 16)))
    symbols = NativeSymbols(elf, "[vdso]")
    names = {symbols.frames(address)[0].function.name for address in range(len(elf.data))}
    assert names & {"__vdso_clock_gettime", "__kernel_clock_gettime"}


def test_the_cache_is_used_and_survives_damage(program, cache_folder, monkeypatch):
    address = address_of(program, VOLUME)
    expected = symbols_of(program).frames(address)
    [entry] = cache_folder.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(sound[:-9] + bytes(byte ^ 1 for byte in sound[-9:]))
    assert symbols_of(program).frames(address) == expected
    assert entry.read_bytes() == sound
    with monkeypatch.context() as patch:
        patch.delattr(dwarf, "build_index")
        assert symbols_of(program).frames(address) == expected
    shutil.rmtree(cache_folder)
    cache_folder.write_text("not a folder")
    assert symbols_of(program).frames(address) == expected


def test_the_cache_drops_what_was_unused_for_longest(cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1000)
    for age, key in enumerate(["used", "unused"]):
        cache.put(key, bytes(400))
        os.utime(cache_folder / key, (age, age))
    assert cache.get("used") == bytes(400)
    cache.put("new", bytes(400))
    assert sorted(os.listdir(cache_folder)) == ["new", "used"]


@settings(max_examples=25)
@given(seed=st.integers())
def test_a_damaged_binary_gives_frames_or_a_format_error(program, seed):
    data = bytearray(program.read_bytes())
    chance = random.Random(seed)
    for _ in range(40):
        # The headers at both ends matter most.
        data[chance.randrange(-4000, 2000)] = chance.choice([0, 255, chance.randrange(256)])
    try:
        symbols = NativeSymbols(ElfFile(bytes(data)), "names")
    except FormatError:
        return
    assert all(symbols.frames(address) for address in range(0x1000, text_of(program).stop, 97))


@pytest.mark.parametrize(
    ("folder", "source", "expected"),
    [
        ("./malloc", "arena.c", "malloc/arena.c"),
        ("./libs/malloc", "arena.c", "libs/malloc/arena.c"),
        (".", "malloc/malloc/arena.c", "malloc/malloc/arena.c"),
    ],
)
def test_a_relative_build_folder_is_in_a_path_once(tmp_path, folder, source, expected):
    (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / source).write_text("int main(void) { return 0; }")
    remapped = f"-fdebug-prefix-map={tmp_path}={folder}"
    run("gcc", "-gdwarf-5", remapped, source, "-o", "built", cwd=tmp_path)
    path = tmp_path / "built"
    (frame,) = symbols_of(path).frames(address_of(path, "main"))
    assert frame.function.file == expected
