"""Emulates the example JIT's code, and holds its CFI against the real frames at every step."""

import struct

import capstone
import pytest
import unicorn
from hypothesis import given
from hypothesis import strategies as st
from unicorn import arm64_const, x86_const

from truestack import arch
from truestack.demo.compiler import BASELINE, OPTIMIZED, Compiler, Linkage
from truestack.demo.language import example, parse
from truestack.demo.runtime import Runtime
from truestack.emit import JitDump, Script
from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import FrameSection
from truestack.model.rules import Where

ARCHITECTURES = pytest.mark.parametrize("machine", arch.BY_NAME.values(), ids=arch.BY_NAME)
SLOTS, HANDLER, EXIT, CODE, STACK = 0x1000, 0x2000, 0x3000, 0x10000, 0x80000
WORD = 2**64
OPERATORS = Script(
    "operators",
    """
def pick(a, b, c): return (a | b) - c if a == b else (a & 0xFFFF0000FFFF1234) << (c & 63)
def mixed(a, b, c): return 1 + pick(a * b, b ^ c, a) + pick(c, c, a >> (b & 63)) + (a < c)
def rest(a, b): return a % b
""",
)


class Emulation:
    """Runs a program. Each frame's true registers are noted when its function is entered."""

    def __init__(self, machine, script, tier=OPTIMIZED):
        self.machine, self.program = machine, parse(script)
        self.on_x86 = machine is arch.X86_64
        if self.on_x86:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
            self.disassembler = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
            self.preserved, self.arguments = ["rbx", "rbp", "r12", "r13"], ["rdi", "rsi", "rdx"]
        else:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
            self.disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
            self.preserved, self.arguments = ["x19", "x20", "x21", "x29"], ["x0", "x1", "x2"]
        self.cpu.mem_map(0, STACK)
        self.cpu.mem_write(HANDLER, b"\xc3" if self.on_x86 else bytes.fromhex("c0035fd6"))
        self.cpu.mem_write(SLOTS, struct.pack("<Q", HANDLER))
        slots = {name: SLOTS + 8 * (1 + index) for index, name in enumerate(self.program)}
        self.linkage = Linkage(slots, SLOTS)
        self.names, self.rows, self.instructions = {}, {}, {}
        # For each step: its function's start, its address, the state, and the true caller's.
        self.steps, self.frames = [], []
        for name in self.program:
            self.compile(name, tier)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self.step)

    def compile(self, name, tier):
        code = Compiler(self.program, name, tier, self.linkage, self.machine.name).compile().code
        start = CODE + 0x1000 * len(self.names)
        self.cpu.mem_write(start, code.to_bytes())
        self.cpu.mem_write(self.linkage.functions[name], struct.pack("<Q", start))
        (fde,) = FrameSection(code.unwinding_data(), start + code.size + -code.size % 8).fdes()
        self.names[start], self.rows[start] = name, cfi.rows(fde)
        listing = self.disassembler.disasm_lite(code.instructions(start), start)
        self.instructions[start] = [address for address, *_ in listing]

    def register(self, name):
        prefix, constants = (
            ("UC_X86_REG_", x86_const) if self.on_x86 else ("UC_ARM64_REG_", arm64_const)
        )
        return getattr(constants, prefix + name.upper())

    def call(self, name, *arguments):
        values = dict(zip(self.arguments, arguments, strict=False))
        values |= {register: 0xAA00 + index for index, register in enumerate(self.preserved)}
        values |= {"rsp": STACK - 24} if self.on_x86 else {"sp": STACK - 16, "x30": EXIT}
        for register, value in values.items():
            self.cpu.reg_write(self.register(register), value)
        self.cpu.mem_write(STACK - 24, struct.pack("<Q", EXIT))
        (start,) = struct.unpack("<Q", self.cpu.mem_read(self.linkage.functions[name], 8))
        self.frames.clear()
        self.cpu.emu_start(start, EXIT)
        return self.cpu.reg_read(self.register("rax" if self.on_x86 else "x0"))

    def step(self, cpu, address, *_):
        machine, start = self.machine, address & ~0xFFF
        names = [*self.preserved, *(["rsp"] if self.on_x86 else ["sp", "x30"])]
        state = {machine.register(name): cpu.reg_read(self.register(name)) for name in names}
        sp = state[machine.sp]
        stack = bytes(cpu.mem_read(sp, min(256, STACK - sp)))
        if address == start:
            caller = state | {machine.sp: sp + machine.entry_cfa_offset}
            if self.on_x86:
                caller[machine.return_column] = int.from_bytes(stack[:8], "little")
            assert caller[machine.sp] % 16 == 0
            if self.frames and self.frames[-1] == caller:
                self.frames.pop()
            self.frames.append(caller)
        elif (address, sp) == (self.frames[-1][machine.return_column], self.frames[-1][machine.sp]):
            self.frames.pop()
        if address == HANDLER:
            return_address = cpu.reg_read(self.register(self.arguments[0]))
            assert return_address == self.frames[-1][machine.return_column]
            self.compile(self.names[return_address & ~0xFFF], BASELINE)
        else:
            self.steps.append((start, address, state, stack, self.frames[-1]))

    def is_right(self, rows, address, state, stack, caller):
        rule = [rule for since, rule in rows if since <= address][-1]
        cfa, unwound = state[rule.cfa_register] + rule.cfa_offset, state.copy()
        for register, where, offset in rule.saved:
            assert where is Where.AT_CFA_OFFSET
            at = cfa + offset - state[self.machine.sp]
            # What lies below the stack pointer can be overwritten at any moment.
            unwound[register] = int.from_bytes(stack[at : at + 8], "little") if at >= 0 else None
        return unwound | {self.machine.sp: cfa} == caller


def exercised(machine):
    emulation = Emulation(machine, example())
    for buckets in (8, 7, 7):
        emulation.call("bucket", 5, buckets)
        emulation.call("workload", 1, buckets)
    emulation.call("scramble", 5)
    emulation.call("bucket", 5, 0)
    return emulation


def by_python(script, name, *arguments):
    functions = {}
    exec(script.text, functions)
    return functions[name](*arguments)


@ARCHITECTURES
def test_cfi_is_right_at_every_instruction(machine):
    emulation = exercised(machine)
    assert len(emulation.names) == len(emulation.program) + 2
    every = {address for listing in emulation.instructions.values() for address in listing}
    assert {step[1] for step in emulation.steps} == every
    for start, *step in emulation.steps:
        assert emulation.is_right(emulation.rows[start], *step), hex(step[0])


@ARCHITECTURES
@pytest.mark.parametrize("shift", [-1, 1])
def test_any_rule_shifted_by_one_instruction_is_caught(machine, shift):
    emulation = exercised(machine)
    for start, rows in emulation.rows.items():
        listing = [*emulation.instructions[start], start + 0x1000]
        steps = [step[1:] for step in emulation.steps if step[0] == start]
        for index, (address, rule) in list(enumerate(rows))[1:]:
            moved = listing[listing.index(address) + shift]
            shifted = [*rows[:index], (moved, rule), *rows[index + 1 :]]
            assert not all(emulation.is_right(shifted, *step) for step in steps), hex(address)


@ARCHITECTURES
@pytest.mark.parametrize("buckets", [16, 1000])
def test_the_example_computes_what_python_does(machine, buckets):
    result = Emulation(machine, example()).call("workload", 2, buckets)
    assert result == by_python(example(), "workload", 2, buckets)


@ARCHITECTURES
@pytest.mark.parametrize("tier", [BASELINE, OPTIMIZED])
def test_operators_compute_what_python_does(machine, tier):
    emulation, word = Emulation(machine, OPERATORS, tier), st.integers(0, WORD - 1)

    @given(st.integers(0, 2**32 - 1), st.integers(1, 2**32 - 1), word)
    def compare(a, b, c):
        assert emulation.call("mixed", a, b, c) == by_python(OPERATORS, "mixed", a, b, c) % WORD
        assert (emulation.call("rest", c, b), emulation.call("rest", c, 0)) == (c % b, c)

    compare()


def test_the_runtime_deoptimizes_once_and_keeps_the_answer():
    runtime = Runtime(parse(example()), JitDump(enabled=False))
    for buckets, deopts in ((16, 0), (1000, 2), (7, 2), (16, 2)):
        assert runtime.call("workload", 8, buckets) == by_python(example(), "workload", 8, buckets)
        assert runtime.deopt_count == deopts


@pytest.mark.parametrize("source", ["x = 1", "def f(a): return b", "def f(a): return g(a)"])
def test_what_is_outside_the_language_is_refused(source):
    with pytest.raises(FormatError, match=r"1: (expected a function|cannot compile)"):
        Runtime(parse(Script("bad", source)), JitDump(enabled=False))
