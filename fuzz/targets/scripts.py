"""What a bundler writes, and source text that we scan."""

import base64
import json
from collections.abc import Iterator

from truestack.runtimes.cpython.definitions import start_lines
from truestack.symbols.source_maps import load_source_map

_SEPARATOR = b"\0"
_SCRIPT = "var a=function(n){return n},o={b(){}};class C{m(){}}\no.c=()=>1\n//# sourceMappingURL="
_PLAIN = {
    "version": 3,
    "sourceRoot": "file:///src",
    "sources": ["a.ts", "webpack://shop/./b.ts", None],
    "sourcesContent": ["const twice = function (x) {}\nclass Shape { area() {} }", None],
    "names": ["twice", "area"],
    "mappings": "AAAA,IAAMA,EAAQ,QAAS,iBCCRC;AAAA,E",
}


def source_map(data: bytes) -> None:
    """A script, and after a NUL the content of every file that it may name."""
    script, _, other = data.partition(_SEPARATOR)
    if found := load_source_map("/app/a.js", script.decode(errors="replace"), lambda _: other):
        for line, column in ((1, 1), (1, 15), (1, 33), (1, 47), (2, 5), (9, 9)):
            for name in ("", "a", "o.c", "m"):
                named, original = found.function(line, column, name)
                named.encode()
                if original:
                    (original.file + (found.text(original.file) or "")).encode()


def source_map_seeds() -> Iterator[bytes]:
    index = {"version": 3, "sections": [{"offset": {"line": 0, "column": 4}, "map": _PLAIN}]}
    for fields in (_PLAIN, index):
        yield f"{_SCRIPT}a.js.map".encode() + _SEPARATOR + json.dumps(fields).encode()
    inline = base64.b64encode(json.dumps(_PLAIN).encode())
    yield f"{_SCRIPT}data:application/json;base64,".encode() + inline


def python_source(data: bytes) -> None:
    text = data.decode(errors="replace")
    assert all(1 <= line <= text.count("\n") + 1 for line in start_lines(text).values() if line)


def python_source_seeds() -> list[bytes]:
    return [b"class A:\r\n\tasync def f(x=(1,\n2)):\n\t\t'''def g''' # (\n\t\tdef h(): 'a' \\\n"]
