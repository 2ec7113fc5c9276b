"""What programs can see of truestack, asked through its public interface alone.

Run by release 0.1.0 in the folder `released`, this wrote `observed.json.xz` about the profiles
there, which that release had saved. Only Node's own source text, the host's name and
the folder of truestack were edited out. They stand for users' files and scripts: never renew them.
"""

import gzip
import importlib
import inspect
import json
import lzma
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import truestack

RELEASED = Path(__file__).parent / "released"
_EXPORTS = ("jsonl", "folded", "pprof", "speedscope", "cpuprofile", "firefox")
_SAVED = ("shop", "events", "stacks", "merged")
COMMAND_LINES = [
    *(f"report {name}.truestack --json" for name in _SAVED),
    *(f"export {name}.truestack -f {form}" for name in _SAVED for form in _EXPORTS),
    "report shop.truestack --json --top-down --depth 9 --time 20ms- --thread node",
    "report shop.truestack --json --bottom-up --internals --focus total --min-percent 2",
    "report shop.truestack --json --lines total --exclude price --process node",
    "report events.truestack --json --functions --event page-faults",
    "report events.txt stacks.folded --json",
    "deopts shop.truestack --json --all",
    "diff shop.truestack merged.truestack --json --fail-above 500 --noise 5",
    "diff stacks.truestack events.truestack --json --shares",
]


def _run(line):
    command = [sys.executable, "-m", "truestack", *line.split()]
    return subprocess.run(command, cwd=RELEASED, capture_output=True, check=True).stdout


def output(line):
    printed = _run(line)
    if line.endswith("pprof"):
        return gzip.decompress(printed).hex()
    lines = printed.decode().splitlines()
    return lines if line.endswith("folded") else list(map(json.loads, lines))


def flags():
    """By command, each flag that its help lists, and whether that takes a value."""
    commands = re.findall(r"^  (\w+) ", _run("--help").decode().partition("Commands:")[2], re.M)
    return {
        command: {
            flag: bool(value)
            for names, value in re.findall(
                r"^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", _run(f"{command} --help").decode(), re.M
            )
            for flag in names.split(", ")
        }
        for command in commands
    }


def api_results(name):
    profile = truestack.load(RELEASED / f"{name}.truestack")
    narrowed = profile.filter(start_ms=1, end_ms=150, exclude="price")
    tables = {
        "functions": profile.functions(),
        "internal functions": profile.functions(internals=True),
        "samples": profile.samples(),
        "stack": profile.stack(profile.samples()["stack"][-1]),
        "deopts": profile.deopts(),
        "narrowed": narrowed.functions(),
    }
    with tempfile.TemporaryDirectory() as folder:
        profile.save(Path(folder, "again"))
        tables["saved again"] = truestack.load(Path(folder, "again")).samples(internals=True)
    members = ("sample_count", "complete", "sure", "exit_status", "warnings")
    return {member: getattr(profile, member) for member in members} | {
        title: {
            key: [str(column.dtype), *map(repr, column.tolist())] for key, column in table.items()
        }
        for title, table in tables.items()
    }


def api_surface():
    """Every public name and member, with the parameters of those that are called."""
    found = {}
    for module in map(importlib.import_module, ("truestack", "truestack.emit")):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{member}": each for member, each in _members(value).items()}
    return found


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("truestack")]
    source = "".join(map(inspect.getsource, own))
    attributes = re.findall(r"(?<![\w.])self\.([a-z]\w*)", source)
    attributes += [name for base in own for name in inspect.get_annotations(base)]
    protocols = ("__enter__", "__exit__", "__len__", "__iter__", "__call__")
    names = [name for base in own for name in vars(base)] + attributes
    return {
        name: _parameters(getattr(cls, name, None))
        for name in names
        if not name.startswith("_") or name in protocols
    }


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    return [
        {
            "name": each.name,
            "kind": each.kind.name,
            "default": None
            if each.default is each.empty
            else re.sub(" at 0x.*", "", repr(each.default)),
        }
        for each in inspect.signature(value).parameters.values()
    ]


if __name__ == "__main__":
    observed = {
        "outputs": {line: output(line) for line in COMMAND_LINES},
        "flags": flags(),
        "results": {name: api_results(name) for name in _SAVED},
        "surface": api_surface(),
    }
    (RELEASED / "observed.json.xz").write_bytes(lzma.compress(json.dumps(observed).encode()))
