"""The analyser's own decoders must say what capstone says, of real code and of random bytes."""

import glob
import random
import re
import subprocess

import capstone
import pytest
from capstone import x86_const

from tests.support import machine
from truestack.arch import AARCH64, X86_64, host
from truestack.formats.eh_frame import FrameSection
from truestack.formats.elf import ElfFile
from truestack.tools.dump_file import DumpFile
from truestack.unwind.flow.analyser import decoded
from truestack.unwind.flow.states import Control

PROGRAM = """
    function add(a, b) { return a < 0 ? [a] : a + b * 1.5; }
    function sum(n) { let s = 0; for (let i = 0; i < n; i++) s = add(s % 99, i); return s; }
    for (let i = 0; i < 9000; i++) sum(200), /(a+)b\\d/.exec("aab" + i), util.inspect(i);
"""

X86_NUMBERS = {name: number for number, name in enumerate(X86_64.register_names[:16])}
X86_PARTS = dict(X86_NUMBERS)
for name, number in X86_NUMBERS.items():
    if number >= 8:
        parts = [name + width for width in "dwb"]
    elif name.endswith("x"):
        parts = ["e" + name[1:], name[1:], name[1] + "l", name[1] + "h"]
    else:
        parts = ["e" + name[1:], name[1:], name[1:] + "l"]
    X86_PARTS |= dict.fromkeys(parts, number)
AARCH64_PARTS = {f"{width}{number}": number for number in range(31) for width in "xw"}
AARCH64_PARTS |= {"fp": 29, "lr": 30, "sp": 31, "wsp": 31}

CONTROLS = {
    name: control
    for control, names in {
        Control.CALL: "call lcall bl blr blraa blrab blraaz blrabz",
        Control.RETURN: "ret retaa retab",
        Control.TRAP: "int3 ud0 ud1 ud2 hlt ljmp retf retfq iret iretd iretq brk udf eret drps",
        Control.PADDING: "nop",
        Control.JUMP: "jmp b b.al b.nv bc.al bc.nv br braa brab braaz brabz",
    }.items()
    for name in names.split()
}
BRANCHES = ("j", "loop", "b.", "bc.", "cbz", "cbnz", "tbz", "tbnz")


def engine(arch):
    if arch is X86_64:
        made = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    else:
        made = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    made.detail = True
    return made


def name_of(theirs):
    return theirs.mnemonic.rpartition(" ")[2]


def control_of(theirs):
    name = name_of(theirs)
    control = CONTROLS.get(name, Control.BRANCH if name.startswith(BRANCHES) else Control.NEXT)
    if control not in (Control.JUMP, Control.BRANCH):
        return control, None
    if theirs.operands[-1].type != capstone.CS_OP_IMM:
        return Control.INDIRECT_JUMP, None
    return control, theirs.operands[-1].imm


# Capstone's lists of written registers have holes and errors. These are from Intel's manual.
X86_IMPLICIT = {
    name: {X86_NUMBERS[register] for register in registers.split()}
    for names, registers in {
        "cwd cdq cqo": "rdx",
        "rdpkru": "rax rdx",
        "xlatb": "rax",
        "enter": "rsp rbp",
        "syscall": "rax rcx r11",
        "test": "",
    }.items()
    for name in names.split()
}
# Instructions whose first operand is memory that they only read.
X86_READERS = re.compile(
    r"push|prefetch|cl(flush|wb|demote)|v?ldmxcsr|i?div|i?mul|test|cmp$|bt$|nop|f?xrstor"
    r"|f(?!i?st|nst|bstp)"
)
# Of these only the length is compared: the kernel's, retired or never on a stack, or with stores
# whose size is not fixed.
X86_LENGTH_ONLY = re.compile(
    r"[ls](gdt|idt|ldt|msw)|[ls]tr|ver[rw]|inv|vm(read|write|ptr|x|clear|run|load|save|func)|getsec"
    r"|rdmsr|sys(ret|exit|enter)|skinit|encl|pconfig|bnd|(clr|set)ssbsy|rstorssp|wru?ss|ptwrite"
    r"|montmul|xsha|xcrypt|xstore|movdir|f?xsave|fnsave|vp?compress|v?maskmov(q|dqu)|xabort"
)
X86_STRINGS = re.compile(r"(movs|cmps|stos|lods|scas|ins|outs)[bwdq]")


def x86_writes(theirs):
    """The registers, and the memory at a fixed distance from one. None where nothing is known."""
    name, operands = name_of(theirs), theirs.operands
    if X86_LENGTH_ONLY.match(name) or re.search(r"\b[cd]r\d", theirs.op_str):
        return None, None
    written = {X86_PARTS.get(theirs.reg_name(each)) for each in theirs.regs_access()[1]} - {None}
    if X86_STRINGS.fullmatch(name) and "xmm" not in theirs.op_str:
        count = X86_NUMBERS["rcx"]
        repeats = any(prefix in theirs.bytes for prefix in b"\xf2\xf3")
        return written - {count} | ({count} if repeats else set()), None
    written = set(X86_IMPLICIT.get(name, written))
    if name == "cmpxchg":
        written.add(X86_NUMBERS["rax"])
    if name == "bswap" or (name == "xchg" and theirs.op_str == "rax, rax"):
        return None, []
    if name.startswith(("push", "pop")) and name != "popcnt":
        size = 2 if 0x66 in theirs.prefix and not theirs.rex & 8 else 8
        written.add(X86_64.sp)
        if name.startswith("push"):
            return written, [(X86_64.sp, -size, size)]
    # Capstone's marks of access are often wrong, but what Intel's syntax writes comes first.
    if operands and operands[0].type == x86_const.X86_OP_MEM and not X86_READERS.match(name):
        address = operands[0].mem
        base = X86_NUMBERS.get(theirs.reg_name(address.base))
        has_index = theirs.reg_name(address.index) not in (None, "riz")
        if base is not None and not has_index and not re.search("[fg]s:", theirs.op_str):
            return written, [(base, address.disp, operands[0].size)]
    return written, []


AARCH64_ADDRESS = re.compile(r"\[(x\d+|sp)(?:, #(-?\w+))?\](!|, [#x]|$)")
AARCH64_READERS = re.compile(r"cm[pn]$|tst|ccm|st(?!l?x)|prf|pac[id]|aut|xpac|rmif|setf|cterm|wf")
AARCH64_SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}


def aarch64_writes(theirs):
    """From the text, since capstone lists no registers for most newer instructions."""
    name, text = theirs.mnemonic, theirs.op_str
    if name in ("svc", "hvc", "smc") or name.startswith(("ld64b", "st64b")):
        return None, None
    operands = [AARCH64_PARTS.get(each) for each in text.split(", ")]
    if name.startswith(("cpy", "set")) and "!" in text:
        written = [AARCH64_PARTS.get(each) for each in re.findall(r"(\w+)\]?!", text)]
    elif re.match(r"swp|ld(add|clr|eor|set|[su]m(ax|in))", name):
        written = operands[1:2]
    elif re.match(r"ld(n?p|a?xp)|casp", name):
        written = operands[:2]
    else:
        written = [] if AARCH64_READERS.match(name) else operands[:1]
    stores = None
    if address := AARCH64_ADDRESS.search(text):
        base, offset = AARCH64_PARTS[address[1]], int(address[2] or "0", 0)
        if address[3] and not re.search(r"#0(\]!)?$", text) and not name.startswith(("cpy", "set")):
            written.append(base)
        if re.fullmatch(r"st(u?r[bh]?|n?p)", name) and text[0] in AARCH64_SIZES:
            size = AARCH64_SIZES[name[-1] if name[-1] in "bh" else text[0]]
            stores = [(base, offset + each * size, size) for each in range(1 + name.endswith("p"))]
    return set(written) - {None}, stores


def disagreements(arch, codes, *, first_only=False):
    """One example for each mnemonic and kind of fault, and the number of instructions compared."""
    disassembler, faults, seen = engine(arch), {}, set()
    for code in codes:
        for start, size, _, _ in disassembler.disasm_lite(code, 0, int(first_only)):
            if (piece := code[start : start + size]) not in seen:
                seen.add(piece)
                (theirs,) = disassembler.disasm(piece, 0)
                if fault := fault_in(arch, decoded(arch, code[start : start + 15], 0), theirs):
                    text = f"{piece.hex()} {theirs.mnemonic} {theirs.op_str}"
                    faults.setdefault((name_of(theirs), fault[0]), (text, *fault[1:]))
    return faults, len(seen)


def fault_in(arch, ours, theirs):
    if ours is None or ours.size != theirs.size:
        return "size", ours
    # Capstone calls some reserved hints nop, and gives a far jump the name of a near one.
    is_misnamed = theirs.mnemonic == "nop" or theirs.op_str.startswith("ptr ")
    if (ours.control, ours.target) != control_of(theirs) and not (
        is_misnamed and ours.control in (Control.NEXT, Control.TRAP)
    ):
        return "control", ours.control, ours.target
    if ours.control is not Control.NEXT:
        return None
    written, stores = (x86_writes if arch is X86_64 else aarch64_writes)(theirs)
    if written is not None and ours.written != written:
        return "registers", ours.written, written
    if stores is not None and ours.stores != stores:
        return "stores", ours.stores, stores
    return None


def random_x86_64(chance):
    """Bytes that mostly begin an instruction, in each of the encodings."""
    selector = chance.choice([b"", b"", b"\x66", b"\xf2", b"\xf3"])
    rex = chance.choice([b"", bytes([0x40 + chance.randrange(16)])])
    byte, opcode_map = chance.randrange(256), chance.randint(1, 3)
    start = chance.choice(
        [
            b"",
            *(selector + rex + escape for escape in (b"", b"", b"\x0f", b"\x0f8", b"\x0f:")),
            b"\xc5",
            bytes([0xC4, chance.randrange(8) << 5 | opcode_map, byte | chance.choice([0, 0x78])]),
            bytes(
                [0x62, byte & 0xF0 | opcode_map, chance.randrange(256) | 0x7C, 8 | byte % 3 << 5]
            ),
        ]
    )
    return start + chance.randbytes(15)


# Where capstone departs from Intel's manual: it gives near branches 16 bits after a 66 prefix, as
# only AMD does, and ud0 and ud1 no operands; and a prefix that means nothing changes its sizes.
X86_DISPUTED = re.compile(
    rb"(?s)[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf0\xf2\xf3]*"
    rb"(\x0f[\xb9\xff]"
    rb"|\x66[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf2\xf3]*(\x0f[\x80-\x8f]|[\xc2\xe8\xe9]|\xc7\xf8)"
    rb"|[\xf2\xf3][\x40-\x4f]*\x0f([\x13\x17\x29\x7e\x7f\xc3\xe7]|8\xf1)"
    rb"|\x66[\x40-\x4f]*\x0f\xc3"
    rb"|\x66[\x48-\x4f]\x0f8\xf1"
    rb"|[\x64-\x66\xf2\xf3][\x40-\x4f]*[\x26\x2e\x36\x3e\x64-\x67\xf0\xf2\xf3])"
)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
def test_random_bytes(arch, seed):
    chance, count = random.Random(seed), 8000 if seed == 1 else 60_000
    if arch is X86_64:
        codes = [random_x86_64(chance) for _ in range(count)]
        codes = [code for code in codes if not X86_DISPUTED.match(code)]
    else:
        codes = [chance.randbytes(4) for _ in range(count)]
    faults, compared = disagreements(arch, codes, first_only=True)
    assert not faults, "\n".join(map(str, faults.values()))
    assert compared > count / 4


@pytest.mark.exhaustive
@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
def test_all_of_libc(arch):
    places = (f"/usr/lib/{arch.name}-linux-gnu", f"/usr/{arch.name}-linux-gnu/lib")
    found = [path for place in places for path in glob.glob(f"{place}/libc.so.6")]
    if not found:
        pytest.skip(f"no libc for {arch.name} is installed")
    elf = ElfFile.open(found[0])
    section = FrameSection(elf.section_data(".eh_frame"), elf.section(".eh_frame").address)
    faults, compared = disagreements(arch, (elf.read(f.start, f.size) for f in section.fdes()))
    assert not faults, "\n".join(map(str, faults.values()))
    assert compared > 50_000


@pytest.mark.exhaustive
@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_all_builtins_and_every_tier_of_node(tmp_path, major):
    flags = ("--perf-prof", "--no-concurrent-recompilation")
    subprocess.run([machine.node(major), *flags, "-e", PROGRAM], cwd=tmp_path, check=True)
    functions = DumpFile(next(tmp_path.glob("jit-*.dump"))).functions
    faults, compared = disagreements(host(), (function.code for function in functions))
    assert not faults, "\n".join(map(str, faults.values()))
    assert compared > 20_000


@pytest.mark.parametrize("code", ["48b8 0102030405060708", "62f17c48 1144 2401", "c5f877", "0f05"])
def test_an_instruction_that_is_cut_short_is_none(code):
    whole = bytes.fromhex(code)
    assert decoded(X86_64, whole, 0).size == len(whole)
    assert not any(decoded(X86_64, whole[:size], 0) for size in range(len(whole)))


@pytest.mark.parametrize(
    "code", ["06", "60", "ea", "ffff", "fed0", "8dc0", "0f04", "66" * 15 + "90"]
)
def test_invalid_opcodes_are_none(code):
    padded = bytes.fromhex(code) + bytes(15)
    assert not list(engine(X86_64).disasm_lite(padded, 0, 1))
    assert decoded(X86_64, padded, 0) is None
