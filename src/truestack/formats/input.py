"""Opens what a user hands us: a file or a pipe, plain or compressed, in any Unicode encoding."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from truestack.errors import FormatError
from truestack.formats.zstd import ZstdError, ZstdFile

STDIN = Path("-")
MAX_UNPACKED_BYTES = 64 << 30
MAX_EXPANSION = 500
MAX_LAYERS = 3
MAX_LINE_CHARACTERS = 256 << 20

# Small files may pack as well as they like.
_ALWAYS_UNPACKED_BYTES = 256 << 20
_HEAD_BYTES = 1 << 20
_CHUNK = 1 << 20
_PIECE = 1 << 16
_UNPACKERS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    rb"\x1f\x8b\x08": lambda file: gzip.GzipFile(fileobj=file),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": ZstdFile,
    rb"\xfd7zXZ\0": lzma.LZMAFile,
    rb"BZh[1-9]1AY&SY": bz2.BZ2File,
}
_PACKED_SUFFIXES = (".gz", ".zst", ".zstd", ".xz", ".bz2")
_UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, ZstdError)


def display_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def check_expansion(unpacked_size: int, packed_size: int, limit: int = MAX_EXPANSION) -> None:
    if unpacked_size > MAX_UNPACKED_BYTES:
        raise FormatError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
    if unpacked_size > max(_ALWAYS_UNPACKED_BYTES, limit * packed_size):
        raise FormatError(
            f"it unpacks to over {limit} times its size, which is the limit; unpack it first"
        )


class _Layer(io.RawIOBase):
    """A stream whose start can be seen before it is read, and which ends where it is damaged."""

    def __init__(self, source: IO[bytes] | io.BufferedIOBase, *, packed: bool) -> None:
        self.broken = False
        self.size = 0
        self._read = source.read1 if isinstance(source, io.BufferedIOBase) else source.read
        self._tolerated = _UNPACKING_ERRORS if packed else ()
        head = bytearray()
        while len(head) < _HEAD_BYTES and (more := self._next(_HEAD_BYTES - len(head))):
            head += more
        self.head = bytes(head)
        self._unread = io.BytesIO(self.head)

    def read(self, size: int = _CHUNK) -> bytes:
        data = self._unread.read(size) or self._next(size)
        self.size += len(data)
        return data

    def readable(self) -> bool:
        return True

    def _next(self, size: int) -> bytes:
        try:
            return b"" if self.broken else self._read(size)
        except self._tolerated:
            self.broken = True
            return b""


class Input:
    """One input, unpacked. `head` is its start; `cleanup` closes it and removes any copy."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path = path
        self.name = display_name(path)
        self._cleanup = cleanup
        file = sys.stdin.buffer if path == STDIN else cleanup.enter_context(path.open("rb"))
        self._opened = None if path == STDIN else file
        self._layers = [_Layer(file, packed=False)]
        while unpack := _unpacker(self._layers[-1].head):
            if len(self._layers) > MAX_LAYERS:
                raise FormatError(f"it is compressed more than {MAX_LAYERS} times over")
            self._layers.append(_Layer(unpack(self._layers[-1]), packed=True))
        self.head = self._layers[-1].head
        if not self.head:
            raise FormatError("its compressed data is damaged" if self.is_cut else "it is empty")
        self._encoding = json.detect_encoding(self.head)
        is_plain = len(self._layers) == 1 and path != STDIN and path.is_file()
        self._file = path if is_plain else None

    @property
    def is_cut(self) -> bool:
        """Whether unpacking has ended early."""
        return any(layer.broken for layer in self._layers)

    @property
    def head_text(self) -> str:
        return io.TextIOWrapper(io.BytesIO(self.head), self._encoding, "replace").read()

    def file(self) -> Path:
        """A plain file with the content."""
        if self._file is None:
            self._file = self._copy(self._unpacked())
        return self._file

    def close(self) -> None:
        """Frees the descriptor. A file that `file` or `text_file` gave lasts until `cleanup`."""
        if self._opened:
            self._opened.close()

    def text_file(self) -> Path:
        """A plain file with the content as UTF-8 with LF ends."""
        if self._encoding == "utf-8" and b"\r\n" not in self.head:
            return self.file()
        return self._copy(chunk.encode() for chunk in self.text())

    def whole_text(self) -> str:
        return self.file().read_text(self._encoding, "replace")

    def pieces(self) -> Iterator[str]:
        """The content in pieces that may end anywhere. It can be read once, and is not copied."""
        decode = codecs.getincrementaldecoder(self._encoding)("replace").decode
        for data in self._unpacked(_PIECE):
            yield decode(data)

    def text(self) -> Iterator[str]:
        """The content in chunks of whole lines, with LF ends. The last line may have none."""
        with self.file().open(encoding=self._encoding, errors="replace") as file:
            while chunk := file.read(_CHUNK):
                rest = file.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    raise FormatError(
                        f"a line exceeds the limit of {MAX_LINE_CHARACTERS >> 20} MiB"
                    )
                lines = chunk + rest
                yield lines[: lines.rfind("\n") + 1] if self.is_cut else lines

    def _unpacked(self, size: int = _CHUNK) -> Iterator[bytes]:
        outer, inner = self._layers[0], self._layers[-1]
        while data := inner.read(size):
            if inner is not outer or self._file is None:
                check_expansion(inner.size, outer.size)
            yield data

    def _copy(self, chunks: Iterable[bytes]) -> Path:
        """The copy keeps the name, which may tell a process id."""
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="truestack-")))
        copy = folder / (self.path.stem if self.path.suffix in _PACKED_SUFFIXES else self.path.name)
        try:
            with copy.open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise FormatError(
                f"cannot copy it to {folder.parent}: {error.strerror}; set TMPDIR to another folder"
            ) from error
        return copy


def _unpacker(head: bytes) -> Callable[[Any], io.BufferedIOBase] | None:
    return next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, head)), None)
