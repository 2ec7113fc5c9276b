"""Turns code and events into the lines of a positions file."""

import json
from itertools import pairwise
from json.encoder import encode_basestring_ascii as _quote

from truestack.emit.code_object import Code
from truestack.emit.source_positions import Function, Position, Script, stack_of
from truestack.formats.positions_file import FORMAT, VERSION
from truestack.model.positions import NOT_INLINED

_NULL = "null"
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

HEADER = f"{_to_json({'format': FORMAT, 'version': VERSION})}\n".encode()


class PositionsEncoder:
    """Serves one file. Scripts and functions are defined in the text that first needs them."""

    def __init__(self) -> None:
        self._scripts: dict[Script, int] = {}
        self._functions: dict[Function, int] = {}

    def code(self, index: int, code: Code, moved: bool) -> bytes:
        lines: list[str] = []
        # (function, line and column of the call, inlining id of the caller) -> inlining id
        inlinings: dict[tuple[int, int | None, int | None, int], int] = {}
        rows = []
        for offset, position in code.positions:
            _, line, column, inlined_at = position
            inlining = NOT_INLINED
            if inlined_at is not None:
                for call, callee in pairwise(reversed(stack_of(position))):
                    key = (self._function(callee.function, lines), call.line, call.column, inlining)
                    inlining = inlinings.setdefault(key, len(inlinings))
            rows.append(f"[{offset},{line or _NULL},{column or _NULL},{inlining}]")
        # Written for every function, so spelled out, which is much faster than the encoder.
        function = self._function(code.function, lines)
        lines.append(
            f'{{"type":"code","index":{index},"function":{function},'
            f'"tier":{_quote(code.tier) if code.tier else _NULL},"positions":[{",".join(rows)}],'
            f'"inlinings":{_to_json(list(inlinings)) if inlinings else "[]"},'
            f'"moved":{"true" if moved else "false"}}}\n'
        )
        return "\n".join(lines).encode()

    def deopt(
        self,
        time: int,
        index: int,
        code: Code,
        position: Position,
        words: dict[str, str | None],
    ) -> bytes:
        lines: list[str] = []
        record = {
            "type": "deopt",
            "time": time,
            "index": index,
            "function": self._function(code.function, lines),
            "tier": code.tier,
            **words,
            "stack": [
                (self._function(frame.function, lines), frame.line, frame.column)
                for frame in stack_of(position)
            ],
        }
        return _text(lines, record)

    def free(self, time: int, index: int, address: int, size: int) -> bytes:
        record = {"type": "free", "time": time, "index": index, "address": address, "size": size}
        return _text([], record)

    def warning(self, text: str) -> bytes:
        return _text([], {"type": "warning", "text": text})

    def _function(self, function: Function, lines: list[str]) -> int:
        identifier = self._functions.get(function)
        if identifier is None:
            identifier = self._functions[function] = len(self._functions)
            name, script, line, column, kind, internal = function
            script_id = self._script(script, lines) if script else _NULL
            lines.append(
                f'{{"type":"function","id":{identifier},"name":{_quote(name)},"script":{script_id},'
                f'"line":{line or _NULL},"column":{column or _NULL},"kind":"{kind}",'
                f'"internal":{"true" if internal else "false"}}}'
            )
        return identifier

    def _script(self, script: Script, lines: list[str]) -> int:
        identifier = self._scripts.get(script)
        if identifier is None:
            identifier = self._scripts[script] = len(self._scripts)
            lines.append(_to_json({"type": "script", "id": identifier, **script._asdict()}))
        return identifier


def _text(definitions: list[str], record: object) -> bytes:
    return "\n".join((*definitions, _to_json(record), "")).encode()
