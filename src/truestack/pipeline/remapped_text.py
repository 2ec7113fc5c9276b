"""Recognises a binary's instructions in memory that no longer says whose they are.

Programs copy their text onto huge pages at the same address, as `node --use-largepages` does.
V8 can then no longer map its builtins a second time from the file, and copies them too.
"""

import re
from typing import NamedTuple

from truestack.capture import procfs
from truestack.model.code import Code
from truestack.model.events import Mapped
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.binary import Binary
from truestack.runtimes.target import Target

_HUGE_PAGE = 2 << 20
_PROBE_BYTES = 64
_PAGE = 4096
_SMALLEST_COPY = 1 << 19
_FILE_START = re.compile(rb"^(\w+)-\w+ \S+ 0+ \S+ ([1-9]\d*) +(/.*)$", re.MULTILINE)


class _Text(NamedTuple):
    """Where an executable segment lies, by a mapping of its binary."""

    start: int
    end: int
    # The address of the file's offset 0, as this segment sees it.
    base: int
    mapping: Mapped
    binary: Binary


class RemappedText:
    def __init__(self, target: Target, binaries: Binaries) -> None:
        self._target, self._binaries = target, binaries
        self._texts: list[_Text] = []
        self._moved: _Text | None = None
        # Of one moment. Those of a running process come in order of address, not of age.
        self._unexplained: list[Mapped] = []

    def resolve(self, mapping: Mapped, code: Code | None) -> list[tuple[Mapped, Code | None]]:
        """The mappings to go by: this one, or that of the binary whose text it holds."""
        if self._unexplained and self._unexplained[0].time != mapping.time:
            self._unexplained.clear()
        if code is None:
            found = (
                self._among(self._texts, mapping)
                or self._among(self._listed(mapping), mapping)
                or self._as_copy(mapping)
            )
            if found is None:
                self._unexplained.append(mapping)
                return [(mapping, None)]
            return [found, *filter(None, map(self._as_copy, self._unexplained))]
        if not isinstance(code, Binary):
            return [(mapping, code)]
        texts = _texts_of(mapping, code)
        self._texts = [
            each for each in self._texts if each.binary is code or not _overlap(each, mapping)
        ]
        self._texts += [text for text in texts if text[:3] not in (x[:3] for x in self._texts)]
        earlier = (self._among(texts, each) for each in self._unexplained)
        return [(mapping, code), *filter(None, earlier)]

    def _among(self, texts: list[_Text], mapping: Mapped) -> tuple[Mapped, Code] | None:
        for text in texts:
            if _covers(text, mapping) and self._holds(text, mapping):
                self._moved = text
                return _as_file(text, mapping, mapping.start - text.base)
        return None

    def _as_copy(self, mapping: Mapped) -> tuple[Mapped, Code] | None:
        text = self._moved
        if text is None or not _SMALLEST_COPY <= mapping.size < text.end - text.start:
            return None
        head, middle = (
            self._target.read_memory(mapping.start + at, _PROBE_BYTES)
            for at in (0, mapping.size // 2)
        )
        if not (head and middle and any(head)):
            return None
        data, first = text.binary.elf.data, (text.start - text.base) // _PAGE * _PAGE
        for offset in range(first, text.end - text.base, _PAGE):
            if data[offset : offset + _PROBE_BYTES] == head:
                at = offset + mapping.size // 2
                if data[at : at + _PROBE_BYTES] == middle:
                    return _as_file(text, mapping, offset)
        return None

    def _holds(self, text: _Text, mapping: Mapped) -> bool:
        """Nothing tells when a library is unloaded, after which a JIT may get its addresses."""
        start, end = max(text.start, mapping.start), min(text.end, mapping.start + mapping.size)
        matches = []
        for address in (start, (start + end) // 2, end - _PROBE_BYTES):
            found = self._target.read_memory(address, _PROBE_BYTES)
            # Zeros may be about to be filled.
            if found and any(found):
                offset = address - text.base
                matches.append(found == text.binary.elf.data[offset : offset + _PROBE_BYTES])
        if matches:
            return 2 * sum(matches) > len(matches)
        is_program = bool(self._texts) and text.binary is self._texts[0].binary
        return is_program or _is_huge(mapping)

    def _listed(self, mapping: Mapped) -> list[_Text]:
        """Where all of the text was moved before we came, only the binary's data still names it."""
        if not (self._target.live and _is_huge(mapping)):
            return []
        listed = _FILE_START.findall(procfs.read(f"/proc/{self._target.pid}/maps"))
        below = [row for row in listed if int(row[0], 16) < mapping.start]
        if not below or not self._target.read_memory(mapping.start, 1):
            return []
        address, inode, path = below[-1]
        first = mapping._replace(
            start=int(address, 16),
            size=1,
            file_offset=0,
            path=path.decode(errors="surrogateescape"),
            inode=int(inode),
            build_id=None,
        )
        if not isinstance(binary := self._binaries.open(self._target, first), Binary):
            return []
        segments = binary.elf.loads
        bias = first.start - min(each.address - each.offset for each in segments if each.file_size)
        return [
            _Text(start, start + each.file_size, start - each.offset, first, binary)
            for each in segments
            if each.executable and (start := bias + each.address)
        ]


def _texts_of(mapping: Mapped, binary: Binary) -> list[_Text]:
    """A mapping from the middle of a segment may be a second copy, with other code around it."""
    base, end = mapping.start - mapping.file_offset, mapping.file_offset + mapping.size
    return [
        _Text(base + each.offset, base + each.offset + each.file_size, base, mapping, binary)
        for each in binary.elf.loads
        if each.executable
        and (
            mapping.file_offset <= each.offset < end
            or mapping.file_offset < each.offset + each.file_size <= end
        )
    ]


def _as_file(text: _Text, mapping: Mapped, offset: int) -> tuple[Mapped, Code]:
    as_file = text.mapping._replace(
        time=mapping.time, start=mapping.start, size=mapping.size, file_offset=offset
    )
    return as_file, text.binary


def _covers(text: _Text, mapping: Mapped) -> bool:
    """To within the pages that the mapping is made of."""
    page = _HUGE_PAGE if _is_huge(mapping) else _PAGE
    is_inside = text.start - page < mapping.start and mapping.start + mapping.size < text.end + page
    return is_inside and _overlap(text, mapping)


def _overlap(text: _Text, mapping: Mapped) -> bool:
    return text.start < mapping.start + mapping.size and mapping.start < text.end


def _is_huge(mapping: Mapped) -> bool:
    return mapping.start % _HUGE_PAGE == mapping.size % _HUGE_PAGE == 0
