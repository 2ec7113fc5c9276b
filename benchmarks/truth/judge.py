"""Decides whether a sample shows a true path of a generated program."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from benchmarks.samples import Frame, Role, Sample
from benchmarks.truth.constructs import WITNESSES
from benchmarks.truth.generator import CLOCK, ROOT, Function, Program

_WITNESSES = [(re.compile(pattern), texts) for pattern, texts in WITNESSES.items()]


@dataclass
class Score:
    """Counts of samples."""

    samples: int = 0
    true: int = 0
    true_or_unsure: int = 0
    unsure: int = 0
    whole: int = 0
    # True paths in which a caller is given a line, and those in which one such line is wrong.
    with_lines: int = 0
    wrong_lines: int = 0
    faults: Counter[tuple[str, Sample]] = field(default_factory=Counter)

    def add(self, program: Program, samples: Sequence[Sample]) -> None:
        """Scores the main thread's samples of one run, given in order of time."""
        for sample, count in Counter(while_running(program, samples)).items():
            fault = path_fault(program, sample.frames)
            unsure = any(frame.unsure for frame in sample.frames)
            self.samples += count
            self.true += count * (fault is None)
            self.true_or_unsure += count * (fault is None or unsure)
            self.unsure += count * unsure
            self.whole += count * sample.whole
            if fault is None:
                callers = _script_frames(program, sample.frames)[:-1]
                self.with_lines += count * any(frame.line for frame in callers)
                fault = line_fault(program, sample.frames)
                self.wrong_lines += count * (fault is not None)
            if fault is not None:
                self.faults[fault, sample] += count


def while_running(program: Program, samples: Sequence[Sample]) -> Sequence[Sample]:
    """Drops Node's start, exit and clock. Otherwise the thread runs only the program."""
    samples = [each for each in samples if not any(CLOCK in frame.name for frame in each.frames)]
    inside = [
        index for index, sample in enumerate(samples) if _script_frames(program, sample.frames)
    ]
    return samples[inside[0] : inside[-1] + 1] if inside else samples


def path_fault(program: Program, frames: Sequence[Frame]) -> str | None:
    """Why a stack, root first, cannot be true. None if it can."""
    path = _script_frames(program, frames)
    if not path:
        return "names nothing"
    names = [_bare_name(frame) for frame in path]
    if names[0] != ROOT:
        return f"starts at {names[0]}"
    runs = [(name, len(list(run))) for name, run in groupby(names)]
    for (name, _), (callee, _) in pairwise(runs):
        if callee not in program.functions[name].call_lines:
            return f"{name} does not call {callee}"
    for index, (name, length) in enumerate(runs, 1):
        depth = program.functions[name].depth
        if length > depth or (length < depth and index < len(runs)):
            return f"{name} appears {length} times, not {depth}"
    innermost = program.functions[names[-1]]
    if path[-1].line is not None and path[-1].line not in innermost.lines:
        return f"{innermost.name} stands for code of another function"
    return _witness_fault(program, frames)


def line_fault(program: Program, frames: Sequence[Frame]) -> str | None:
    """Checks that each caller in a true path stands at its call, where a line is given."""
    for caller, callee in pairwise(_script_frames(program, frames)):
        line = program.functions[_bare_name(caller)].call_lines[_bare_name(callee)]
        if caller.line not in (None, line):
            return f"true path, but {caller.name} calls {callee.name} on line {line}"
    return None


def _witness_fault(program: Program, frames: Sequence[Frame]) -> str | None:
    caller: Function | None = None
    for frame in frames:
        if frame.role is Role.SCRIPT:
            caller = program.functions.get(_bare_name(frame))
        elif frame.role is Role.BUILTIN and caller is not None:
            name = re.sub("[^a-z]", "", frame.name.lower())
            texts = next((texts for pattern, texts in _WITNESSES if pattern.match(name)), None)
            if texts is None:
                continue
            if not any(text in caller.source for text in texts):
                return f"{caller.name} does not use {frame.name}"
            # What this builtin calls in turn says nothing about the caller.
            caller = None
    return None


def _script_frames(program: Program, frames: Sequence[Frame]) -> list[Frame]:
    """Every JavaScript frame from the first of the program's functions on."""
    script = [frame for frame in frames if frame.role is Role.SCRIPT]
    for index, frame in enumerate(script):
        if _bare_name(frame) in program.functions:
            return script[index:]
    return []


def _bare_name(frame: Frame) -> str:
    return frame.name.removeprefix("get ")
