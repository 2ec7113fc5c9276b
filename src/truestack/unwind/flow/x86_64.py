"""The effects of x86-64 instructions, read from capstone's Intel syntax."""

import re

from truestack.arch import X86_64
from truestack.unwind.flow.effects import (
    TRANSIT,
    WORD,
    Action,
    Clobber,
    Control,
    Copy,
    Effect,
    IndexedStore,
    Load,
    Store,
)

# The pop of `mov rsp, rbp; pop rbp` in both encodings, and the `mov rbp, [rbp]` before a tail call.
EPILOGUE = re.compile(rb"\x5d(?<=\x48\x8b\xe5\x5d|\x48\x89\xec\x5d)|\x48\x8b\x6d\x00")

_SP, _FP = X86_64.sp, X86_64.fp
_WHOLE = {name: number for number, name in enumerate(X86_64.register_names[:16])}
_ANY_PART = (
    _WHOLE
    | {part: _WHOLE[f"r{x}x"] for x in "abcd" for part in (f"e{x}x", f"{x}x", f"{x}l", f"{x}h")}
    | {part: _WHOLE[f"r{x}"] for x in ("si", "di", "bp", "sp") for part in (f"e{x}", x, f"{x}l")}
    | {f"r{number}{width}": number for number in range(8, 16) for width in "dwb"}
)
_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32, "zmmword": 64}
_ADDRESS = re.compile(r"(?<!:)\[(\w+)( \+ [a-z]\w+(?:\*\d)?)?(?: ([+-]) (\w+))?\]")

_TRAPS = {"int3", "ud0", "ud1", "ud2", "hlt", "ljmp", "retf", "retfq", "iretd", "iretq"}
_READ_ONLY = {"cmp", "test", "bt", "fld", "fild", "fldcw", "ldmxcsr", "vldmxcsr", "clflush"}
_IMPLICIT_WRITES = {
    name: tuple(Clobber(_WHOLE[register]) for register in registers.split())
    for names, registers in (
        ("mul div idiv rdtsc xgetbv rdpkru cmpxchg8b cmpxchg16b", "rax rdx"),
        ("cbw cwde cdqe lahf xlatb cmpxchg xbegin", "rax"),
        ("cwd cdq cqo", "rdx"),
        ("cpuid rdtscp", "rax rbx rcx rdx"),
        ("syscall", "rax rcx r11"),
        ("pcmpistri pcmpestri vpcmpistri vpcmpestri", "rcx"),
        ("movsb movsw movsq cmpsb cmpsw cmpsq", "rsi rdi rcx"),
        ("stosb stosw stosd stosq scasb scasw scasd scasq", "rdi rcx"),
        ("lodsb lodsw lodsd lodsq", "rax rsi rcx"),
        ("enter", "rsp rbp"),
    )
    for name in names.split()
}


def action(mnemonic: str, operand_text: str) -> Action:
    name = mnemonic.rpartition(" ")[2]  # without prefixes such as lock, rep and notrack
    if name == "call":
        return Action(Control.CALL)
    if name == "ret":
        return Action(Control.RETURN)
    if name in _TRAPS:
        return Action(Control.TRAP)
    if name == "nop":
        return Action(Control.PADDING)
    if name.startswith(("j", "loop")):
        target = _number(operand_text)
        if target is None:
            return Action(Control.INDIRECT_JUMP)
        return Action(Control.JUMP if name == "jmp" else Control.BRANCH, (), target)
    return Action(Control.NEXT, _effects(name, operand_text.split(", ")))


def _effects(name: str, operands: list[str]) -> tuple[Effect, ...]:
    first, last = operands[0], operands[-1]
    if name in ("push", "pushfq"):
        return (*_move_through(first), Store(TRANSIT, _SP, -WORD), Copy(_SP, _SP, -WORD))
    if name in ("pop", "popfq"):
        if first in _WHOLE and first != "rsp":
            return Load(_WHOLE[first], _SP, 0), Copy(_SP, _SP, WORD)
        return Load(TRANSIT, _SP, 0), Copy(_SP, _SP, WORD), *_write(first, TRANSIT)
    if name == "leave":
        return Copy(_SP, _FP), Load(_FP, _SP, 0), Copy(_SP, _SP, WORD)
    if name == "mov" and last in _WHOLE:
        return _write(first, _WHOLE[last])
    if name == "xchg" and last in _WHOLE:
        return *_move_through(first), *_write(first, _WHOLE[last]), Copy(_WHOLE[last], TRANSIT)
    if first in _WHOLE:
        target = _WHOLE[first]
        if name in ("mov", "lea") and (place := _fixed_address(last)):
            return (Load(target, *place),) if name == "mov" else (Copy(target, *place),)
        if name in ("add", "sub") and (amount := _number(last)) is not None:
            return (Copy(target, target, amount if name == "add" else -amount),)
    if name in _READ_ONLY or name.startswith("prefetch"):
        return ()
    if name == "imul" and len(operands) == 1:
        name = "mul"
    if name == "cmpxchg":
        return *_IMPLICIT_WRITES[name], *_write(first)
    if name in _IMPLICIT_WRITES:
        return _IMPLICIT_WRITES[name]
    if name in ("xchg", "xadd", "mulx"):
        return *_write(first), *_write(operands[1])
    return _write(first)


def _move_through(operand: str) -> tuple[Effect, ...]:
    """Puts the operand's value in TRANSIT."""
    if operand in _WHOLE:
        return (Copy(TRANSIT, _WHOLE[operand]),)
    place = _fixed_address(operand)
    return (Load(TRANSIT, *place),) if place else ()


def _write(operand: str, source: int | None = None) -> tuple[Effect, ...]:
    if operand in _WHOLE and source is not None:
        return (Copy(_WHOLE[operand], source),)
    if operand in _ANY_PART:
        return (Clobber(_ANY_PART[operand]),)
    if place := _fixed_address(operand):
        return (Store(source, *place, _SIZES.get(operand.partition(" ")[0], WORD)),)
    address = _ADDRESS.search(operand)
    return (IndexedStore(_WHOLE[address[1]]),) if address and address[1] in _WHOLE else ()


def _fixed_address(operand: str) -> tuple[int, int] | None:
    """The base register and offset of a memory operand that has no index."""
    address = _ADDRESS.search(operand)
    if address is None or address[1] not in _WHOLE or address[2]:
        return None
    return _WHOLE[address[1]], int(address[3] + address[4], 0) if address[3] else 0


def _number(text: str) -> int | None:
    if not text.lstrip("-")[:1].isdigit() or ":" in text:
        return None
    value = int(text, 0)
    return value - 2**64 if value >= 2**63 else value
