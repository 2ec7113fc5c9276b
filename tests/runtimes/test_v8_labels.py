"""Names that V8 spells differently in its log and in a perf map."""

import pytest

from truestack.arch import X86_64
from truestack.formats.v8_log_reader import V8LogReader
from truestack.runtimes.v8.code import ProcessContext
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.labels import frame_of


@pytest.mark.parametrize("label", ["RegExp:a:'b", "RegExp.> src: 'a:'b' flags: 'i'"])
def test_a_regexp_is_named_by_its_source(label):
    assert frame_of(label).function.name == "/a:'b/"


def test_the_log_escapes_the_bytes_of_a_webassembly_name():
    log = b"v8-version,13,6\ncode-creation,JS,4,9,0x40,192,map<int\\x2C \\xc3\\xa9>::at,0x80,*\n"
    isolate = Isolate(ProcessContext(X86_64, None, lambda _: None, set()), None)
    _, loaded = map(isolate.apply, V8LogReader().feed(log))
    assert loaded.code.frames(0)[0].function.name == "map<int, é>::at"
