"""Feeds the pipeline with events and samples that a test makes up, or kept from an earlier run."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truestack.arch import X86_64
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, RAW_SAMPLE, Batch, Samples
from truestack.model.profile import End, Run
from truestack.pipeline.recorded_target import SideFiles
from truestack.pipeline.replay import Replay
from truestack.symbols.kernel import kernel_frame

MS = 1_000_000


class Taken(NamedTuple):
    """One sample. Registers go by name, and `stack` is bytes or a list of words from sp up."""

    time: int
    registers: dict | None = None
    stack: bytes | list = b""
    pid: int = 7
    chain: tuple = ()
    in_kernel: bool = False


def _words(values):
    return struct.pack(f"<{len(values)}Q", *(value % 2**64 for value in values))


def batch(events=(), taken=(), until=END_OF_TIME, arch=X86_64):
    data = bytearray()
    rows = np.zeros(len(taken), RAW_SAMPLE)
    for row, sample in zip(rows, taken, strict=True):
        row["time"], row["pid"], row["tid"] = sample.time, sample.pid, sample.pid
        row["weight_ns"], row["in_kernel"], row["registers_offset"] = MS, sample.in_kernel, -1
        row["chain_offset"], row["chain_length"] = len(data), len(sample.chain)
        data += _words(sample.chain)
        if sample.registers is not None:
            given = {
                bit: sample.registers[arch.register_names[number]]
                for bit, number in sorted(arch.perf_registers.items())
                if arch.register_names[number] in sample.registers
            }
            row["registers_offset"] = len(data)
            row["register_mask"] = sum(1 << bit for bit in given)
            data += _words(list(given.values()))
        stack = sample.stack if isinstance(sample.stack, bytes) else _words(sample.stack)
        row["stack_offset"], row["stack_size"] = len(data), len(stack)
        data += stack
    return Batch(list(events), Samples(rows, bytes(data)), until)


def new_replay(folder=Path("/nonexistent"), arch=X86_64, new_target=None):
    return Replay(
        ProfileBuilder(Run("test")),
        arch,
        new_target or SideFiles([], folder).target,
        lambda address: kernel_frame(f"kernel_{address & 0xFFFF:x}"),
    )


def replayed(events, taken, folder=Path("/nonexistent"), arch=X86_64):
    replay = new_replay(folder, arch)
    replay.feed(batch(events, taken, arch=arch))
    return replay.finish(0)


def stacks(profile):
    """The frames of each sample, root first."""
    return [profile.stack(node) for node in profile.samples["stack"]]


def paths(profile):
    return [" ".join(frame.function.name for frame in stack) for stack in stacks(profile)]


def ends(profile):
    return [End(end) for end in profile.samples["end"]]
