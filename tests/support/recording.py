"""Records a command through the command line, and reads the result through the JSON outputs."""

import importlib
import json
import os
import subprocess
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from tests.support import machine
from tests.support.command import truestack

NODE_PROGRAMS = Path(__file__).parents[1] / "node" / "programs"
UNRESOLVED = "(unresolved function)"
# Fewer samples than this prove nothing about a share.
ENOUGH = 20


class Stack(NamedTuple):
    """One line of `export -f jsonl`."""

    pid: int
    tid: int
    count: int
    end: str
    frames: list[dict]

    @property
    def names(self):
        return [frame["name"] for frame in self.frames]

    @property
    def script(self):
        """The JavaScript frames, and the marks that stand in for one."""
        return [each for each in self.frames if each["kind"] == "js" or each["name"] == UNRESOLVED]

    @property
    def script_names(self):
        return [frame["name"] for frame in self.script]

    def frame(self, name):
        return self.frames[self.names.index(name)]

    def below(self, name):
        return self.frames[self.names.index(name) + 1 :]


class Recording:
    def __init__(self, path, result=None):
        self.path = path
        self.result = result

    def output(self, command, *arguments):
        """In this process, as starting another takes far longer than most commands do."""
        words = [str(each) for each in (self.path, *arguments)]
        module = importlib.import_module(f"truestack.cli.{command}")
        result = CliRunner().invoke(module.command, words, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    @cached_property
    def stacks(self):
        lines = self.output("export", "-f", "jsonl", "-o", "-").split("\n")
        rows = [json.loads(line) for line in lines if line]
        return [Stack(*(row[field] for field in Stack._fields)) for row in rows]

    @cached_property
    def report(self):
        return json.loads(self.output("report", "--json"))

    @cached_property
    def deopts(self):
        return json.loads(self.output("deopts", "--json"))

    def warnings(self, word):
        return [warning for warning in self.report["warnings"] if word in warning]

    def through(self, name):
        """The stacks that hold a function, of which there must be enough to judge."""
        found = [stack for stack in self.stacks if name in stack.names]
        assert total(found) >= ENOUGH, f"{name!r} is in {total(found)} of {self._summary()}"
        return found

    def _summary(self):
        """Tells samples that were never taken from those that lack a name."""
        doubts, pids = Counter(), Counter()
        for stack in self.stacks:
            pids[stack.pid] += stack.count
            doubts.update({f["unsure_code"]: stack.count for f in stack.frames if f["unsure"]})
        said = self.report["warnings"] + self.report["notes"]
        return f"{total(self.stacks)}\nby pid: {dict(pids)}\ndoubts: {dict(doubts)}\n{said}"

    def true_stack(self, scene):
        """What V8 itself gave as a scene's stack: (name, file, line, column), root first."""
        answers = [json.loads(line) for line in self.result.stdout.split("\n") if line]
        stack = next(answer["stack"] for answer in answers if answer["name"] == scene)
        return [(name, file and file.removeprefix("file://"), *rest) for name, file, *rest in stack]


def record(folder, *command, options=(), status=0, **run_options):
    """Records in `folder`. The command's own folder comes first on PATH, as after an install."""
    path = Path(folder) / "recorded.truestack"
    run_options.setdefault("cwd", folder)
    run_options.setdefault("env", environment(command[0]))
    result = truestack("record", "-o", path, *options, "--", *command, status=status, **run_options)
    return Recording(path, result)


def run_plainly(*command, **run_options):
    run_options.setdefault("env", environment(command[0]))
    return subprocess.run(command, capture_output=True, text=True, check=False, **run_options)


def environment(program, **more):
    path = f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **more}


def runtime_command(runtime, *v8_flags):
    """How to start a script on "deno" or on a major version of Node."""
    if runtime != "deno":
        return [machine.node(runtime), *v8_flags]
    flags = [f"--v8-flags={','.join(v8_flags)}"] if v8_flags else []
    return [machine.program("deno"), "run", "--allow-all", *flags]


def total(stacks):
    return sum(stack.count for stack in stacks)


def assert_share(stacks, holds, at_least):
    """Fails with the commonest stacks for which `holds` is false."""
    stacks = list(stacks)
    assert total(stacks) >= ENOUGH, f"only {total(stacks)} samples"
    others = sorted((stack for stack in stacks if not holds(stack)), key=lambda each: -each.count)
    share = 1 - total(others) / total(stacks)
    shown = "\n".join(f"{stack.count} ({stack.end}) {_describe(stack)}" for stack in others[:3])
    assert share >= at_least, f"{share:.1%} of {total(stacks)} samples; the others:\n{shown}"


def _describe(stack):
    return " > ".join(
        f"{frame['name'][:50]}:{frame['line']}:{frame['column']}[{frame['tier']}]"
        if frame["kind"] == "js"
        else frame["name"][:50]
        for frame in stack.frames[-12:]
    )


def place(frame):
    return frame["name"], frame["file"], frame["line"], frame["column"]


def line_of(path, text):
    (number,) = [n for n, line in enumerate(path.read_text().split("\n"), 1) if text in line]
    return number
