"""Whose windows a watcher makes, where the user has not said."""

import os
import re
from collections.abc import Mapping, Sequence

from truestack.fleet.destination import Origin
from truestack.fleet.push.variables import HOST, SERVICE, VERSION, resource_attributes

# Readers give these to samples.
OWN_LABELS = ("window", "part")

_INTERPRETER = re.compile(r"(node(js)?|deno|bun|python[\d.]*t?|ruby|julia|java|dotnet)")
_SCRIPT = re.compile(r"(.+)\.([cm]?[jt]s|py|rb|jl|jar|dll)")


def origin_of(
    command: Sequence[str],
    labels: Mapping[str, str],
    *,
    host: str | None,
    service: str | None,
    version: str | None,
) -> Origin:
    """Readers select by `--label host=NAME`, so a label with such a key stands for its option."""
    rest, described = dict(labels), resource_attributes(os.environ)
    keys = {"host": HOST, "service": SERVICE, "version": VERSION}
    labelled = {key: rest.pop(key, "") or described.get(keys[key], "") for key in keys}
    return Origin(
        host=host or labelled["host"] or os.uname().nodename,
        service=service or labelled["service"] or _program_name(command),
        version=version or labelled["version"],
        labels=rest,
    )


def _program_name(command: Sequence[str]) -> str:
    """An interpreter's script says more than the interpreter."""
    program, *arguments = [os.path.basename(each) for each in command] or [""]
    scripts = map(_SCRIPT.fullmatch, arguments if _INTERPRETER.fullmatch(program) else ())
    return next((script[1] for script in scripts if script), program) or "unknown"
