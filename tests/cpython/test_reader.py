"""The reader on our own interpreter, with layouts that are right and wrong."""

import ctypes
import os
import struct
import sys
import threading

from hypothesis import given
from hypothesis import strategies as st

from truestack.capture import procfs
from truestack.capture.cpython import descriptions, finding, layouts
from truestack.capture.cpython.frames import FrameReader, Interpreter
from truestack.formats.elf import ElfFile

RUNTIME = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
LAYOUT = next(
    found.layout
    for region in procfs.regions(os.getpid())
    if "python" in os.path.basename(region.path) and os.path.isfile(region.path)
    if (found := finding.in_file(ElfFile.open(region.path)))
)
READER = FrameReader()


def read(layout=LAYOUT, proof=None, changed=lambda: None):
    interpreter, proof = Interpreter(layout, RUNTIME, False), proof or ctypes.c_uint64(7)
    assert interpreter.tie(os.getpid(), ctypes.addressof(proof))
    changed()
    data = READER.read(interpreter, os.getpid(), threading.get_native_id(), 0)
    count = struct.unpack_from("<I", data, 8)[0] if data else 0
    texts = data[16 + 16 * count :]
    frames = struct.iter_unpack("<QII", data[16 : 16 + 16 * count])
    return [descriptions.parse(texts[at : at + size]) for _, at, size in frames if size]


def test_every_caller_has_the_line_that_python_gives_it():
    found, frame, expected = read()[2:], sys._getframe(1), []
    while frame:
        code = frame.f_code
        expected.append((code.co_qualname, code.co_filename, code.co_firstlineno, frame.f_lineno))
        frame = frame.f_back
    assert found == expected


def test_the_layout_of_another_version_names_nothing():
    for layout in set(layouts.TABLE.values()) - {LAYOUT}:
        assert read(layout) == []


def test_nothing_is_read_once_the_interpreters_code_has_gone():
    proof = ctypes.c_uint64(7)
    assert read(proof=proof, changed=lambda: setattr(proof, "value", 8)) == []


@given(st.dictionaries(st.sampled_from(layouts.Layout._fields), st.integers(0, 31), max_size=2))
def test_wrong_offsets_give_a_bounded_reading_that_can_be_parsed(words):
    found = read(LAYOUT._replace(**{field: 8 * word for field, word in words.items()}))
    assert len(found) <= 8192
    assert None not in found
    assert found or words
