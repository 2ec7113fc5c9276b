"""Reads chosen parts of a JSON document of any size, as far as it is whole."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import ijson
import msgspec

from truestack.errors import FormatError
from truestack.formats.input import MAX_LINE_CHARACTERS

MAX_NESTING = 200
# Stands for the start of an object or an array in which something is wanted.
OPENED = object()

T = TypeVar("T")
_Tokens = Iterator[tuple[str, Any]]

_STARTS = ("start_map", "start_array")
_ENDS = ("end_map", "end_array")
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# JavaScript's strings may hold half of a pair, which the parser refuses. Group 1 is all else.
_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..|\\[^u])|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class _EndedError(Exception):
    pass


class JsonStream:
    """A path is a row of keys, with `*` for each item of an array, as in `/profiles/*/name`."""

    def __init__(self, text: Iterable[str]) -> None:
        """`text` is the document, in pieces of any size."""
        # After reading: whether the document ended early, and whether that was at a fault.
        self.is_cut = self.is_damaged = False
        # The last path that was being read.
        self.path = ""
        self._text = text

    def values(self, *paths: str) -> Iterator[tuple[str, Any]]:
        """Each whole value at one of `paths`, and `OPENED` for each container on the way there."""
        ways = {path[:end] for path in paths for end, each in enumerate(path) if each == "/"}
        tokens = chain.from_iterable(self._batches())
        try:
            yield from self._visit("", next(tokens), tokens, frozenset(paths), ways)
        except _EndedError:
            self.is_cut = True

    def _visit(
        self,
        path: str,
        token: tuple[str, Any],
        tokens: _Tokens,
        paths: frozenset[str],
        ways: set[str],
    ) -> Iterator[tuple[str, Any]]:
        kind, value = token
        self.path = path
        if path in paths:
            yield path, _built(kind, tokens, MAX_NESTING) if kind in _STARTS else value
        elif kind in _STARTS and path not in ways:
            _skip(tokens)
        elif kind in _STARTS:
            yield path, OPENED
            while (token := next(tokens))[0] not in _ENDS:
                key, token = (token[1], next(tokens)) if kind == "start_map" else ("*", token)
                is_plain = kind == "start_array" or ("/" not in key and key != "*")
                inner = f"{path}/{key if is_plain else ''}"
                yield from self._visit(inner, token, tokens, paths, ways)
                self.path = path

    def _batches(self) -> Iterator[list[tuple[str, Any]]]:
        """The parser is never told of the end, so a number that has lost digits never comes."""
        tokens = ijson.sendable_list()
        parser = ijson.basic_parse_coro(tokens)
        for piece in _without_half_pairs(self._text):
            try:
                parser.send(piece.encode())
            except (ijson.JSONError, ValueError, ArithmeticError):
                self.is_damaged = True
            yield tokens
            tokens.clear()
            if self.is_damaged:
                break
        raise _EndedError


def converted(value: object, kind: type[T], what: str) -> T:
    with suppress(ValueError, OverflowError, msgspec.ValidationError):
        return msgspec.convert(value, kind, strict=False)
    try:
        # The parser gives 7.0 as a Decimal, which only as text passes for an integer.
        return msgspec.json.decode(_ENCODER.encode(value), type=kind, strict=False)
    except (ValueError, OverflowError, msgspec.DecodeError) as error:
        raise FormatError(f"it holds an unsound {what}: {error}") from None


def _without_half_pairs(text: Iterable[str]) -> Iterator[str]:
    """Each piece but the last ends after a comma, and so never inside an escape."""
    held: list[str] = []
    size = 0
    for piece in text:
        before, comma, after = piece.rpartition(",")
        if comma:
            yield _mended("".join([*held, before, comma]))
            held, size = [], 0
        held.append(after)
        if (size := size + len(after)) > MAX_LINE_CHARACTERS:
            raise FormatError(f"a value exceeds the limit of {MAX_LINE_CHARACTERS >> 20} MiB")
    if size:
        yield _mended("".join(held))


def _mended(text: str) -> str:
    return _ESCAPE.sub(lambda each: each[1] or "?", text) if _SURROGATE.search(text) else text


def _built(start: str, tokens: _Tokens, room: int) -> Any:
    if not room:
        raise _too_deep()
    if start == "start_array":
        items = []
        for kind, value in tokens:
            if value is None:
                if kind == "end_array":
                    break
                if kind != "null":
                    value = _built(kind, tokens, room - 1)
            items.append(value)
        return items
    members = {}
    for _, key in tokens:
        if key is None:
            break
        kind, value = next(tokens)
        members[key] = _built(kind, tokens, room - 1) if kind in _STARTS else value
    return members


def _skip(tokens: _Tokens) -> None:
    depth = 1
    for kind, value in tokens:
        if value is None:
            depth += (kind in _STARTS) - (kind in _ENDS)
            if not depth:
                return
            if depth > MAX_NESTING:
                raise _too_deep()


def _too_deep() -> FormatError:
    return FormatError(f"its JSON is nested beyond the limit of {MAX_NESTING} levels")
