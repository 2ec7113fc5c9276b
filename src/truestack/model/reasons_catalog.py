"""Every declared reason, and reasons as JSON. Run as a module, it lists the codes."""

import importlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from truestack.model.reasons import DECLARED, FREE_TEXT, Argument, Reason, Wording, as_reason

_PACKAGE = Path(__file__).parent.parent
# In characters. Without a bound, reasons nested in a damaged file could double at each level.
_MOST_GROWTH = 1000


@cache
def catalog() -> dict[str, Wording[...]]:
    """By code. The declaring modules are found by name, since most lie above the model."""
    for path in sorted(_PACKAGE.rglob("*_reasons.py")):
        importlib.import_module(".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts))
    return DECLARED


def to_json(text: str) -> dict[str, Any]:
    """With its words, for a reader that does not know the code."""
    reason = as_reason(text)
    arguments = {name: _argument_to_json(value) for name, value in reason.arguments.items()}
    return {"code": reason.code, "arguments": arguments, "text": str(reason)}


def from_json(saved: Any) -> Reason:
    """In this release's words if it knows the code and its arguments, else in the saved ones."""
    match saved:
        case {"code": str(code), "arguments": dict(given), "text": str(text)}:
            arguments = {name: _argument_from_json(value) for name, value in given.items()}
        case _:
            raise ValueError("a reason lacks its code, its arguments or its text")
    if code == FREE_TEXT:
        return from_sentence(text)
    wording = DECLARED.get(code) or catalog().get(code)
    if wording and arguments.keys() <= set(wording.parameters):
        # The arguments may be of other types than this release gives them.
        with suppress(TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            reason = wording(**arguments)
            if len(reason) <= len(text) + _MOST_GROWTH:
                return reason
    return Reason(text, code, arguments)


def from_sentence(text: str) -> Reason:
    """Format 1 saved sentences alone. One without arguments gets its code back."""
    return _fixed_reasons().get(text) or Reason(text)


@cache
def _fixed_reasons() -> dict[str, Reason]:
    reasons = [wording() for wording in catalog().values() if not wording.parameters]
    return {reason: reason for reason in reasons}


def _argument_to_json(value: Argument) -> Any:
    if isinstance(value, tuple):
        return list(map(_argument_to_json, value))
    return to_json(value) if isinstance(value, Reason) else value


def _argument_from_json(value: Any) -> Argument:
    if isinstance(value, list):
        return tuple(map(_argument_from_json, value))
    return from_json(value) if isinstance(value, dict) else value


if __name__ == "__main__":
    for name, each in sorted(catalog().items()):
        print(name, *each.parameters)
