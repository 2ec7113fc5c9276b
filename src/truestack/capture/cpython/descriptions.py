"""What `FrameReader` says of one frame."""

import struct
from typing import NamedTuple

# As `Description` in code_objects.pxi. The name's characters follow, and then the file's.
_HEAD = struct.Struct("<iiHBB")
# By the width of a character.
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class Description(NamedTuple):
    name: str
    file: str
    # That of its first decorator, if it has any.
    first_line: int
    line: int | None


def parse(data: bytes) -> Description | None:
    """None for what the reader cannot have written, as the chain of a damaged recording."""
    if len(data) < _HEAD.size:
        return None
    first_line, line, name_size, name_width, file_width = _HEAD.unpack_from(data)
    if not {name_width, file_width} <= _ENCODINGS.keys():
        return None
    name, file = data[_HEAD.size :][:name_size], data[_HEAD.size + name_size :]
    texts = _text(name, name_width), _text(file, file_width)
    return Description(*texts, first_line, line if line > 0 else None)


def _text(data: bytes, width: int) -> str:
    """A path's stray bytes are written as the agent writes them."""
    try:
        text = data.decode(_ENCODINGS[width], "surrogatepass")
    except UnicodeDecodeError:
        text = data.decode(_ENCODINGS[width], "replace")
    return text.encode("utf-8", "backslashreplace").decode()
