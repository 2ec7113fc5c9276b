"""The effects of AArch64 instructions, read from capstone's text."""

import re

from truestack.arch import AARCH64
from truestack.unwind.flow.effects import (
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

# `ldp x29, x30, [sp], #n` and `ldp x29, x30, [sp, #n]`. A lookahead, so that a match at an
# unaligned offset cannot swallow a real one.
EPILOGUE = re.compile(rb"(?=\xfd[\x7b\xfb][\xc0-\xdf]\xa8|\xfd[\x7b\xfb][\x40-\x5f]\xa9)")

_WHOLE = {name: number for number, name in enumerate(AARCH64.register_names[:32])}
_WHOLE |= {"fp": AARCH64.fp, "lr": AARCH64.return_column}
_ANY_PART = _WHOLE | {f"w{number}": number for number in range(31)} | {"wsp": AARCH64.sp}
_SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "q": 16}
_ACCESS = re.compile(
    r"(?P<values>.*), \[(?P<base>\w+)(?:, (?P<offset>[^\]]+))?\](?P<before>!)?(?:, (?P<after>.+))?"
)
_IMMEDIATE = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))(?:, lsl #(\d+))?")

_CONTROL = {
    name: control
    for names, control in (
        ("bl blr blraa blrab blraaz blrabz", Control.CALL),
        ("br braa brab braaz brabz", Control.INDIRECT_JUMP),
        ("ret retaa retab", Control.RETURN),
        ("brk udf hlt eret", Control.TRAP),
        ("nop", Control.PADDING),
    )
    for name in names.split()
}
_BRANCHES = ("b.", "bc.", "cbz", "cbnz", "tbz", "tbnz")
# Signing a pointer leaves it the same pointer, as far as unwinding goes.
_READ_ONLY = ("cmp", "cmn", "tst", "ccm", "prf", "pac", "aut", "xpac")
_PLAIN_LOADS = ("ldr", "ldur", "ldp", "ldnp")
_PLAIN_STORES = ("str", "stur", "stp", "stnp")
_EXCLUSIVE_STORES = ("stx", "stlx")


def action(mnemonic: str, operand_text: str) -> Action:
    if mnemonic in _CONTROL:
        return Action(_CONTROL[mnemonic])
    if mnemonic == "b" or mnemonic.startswith(_BRANCHES):
        target = int(operand_text.rpartition("#")[2], 0)
        control = Control.JUMP if mnemonic in ("b", "b.al") else Control.BRANCH
        return Action(control, (), target - 2**64 if target >= 2**63 else target)
    if mnemonic.startswith(_READ_ONLY):
        return Action(Control.NEXT)
    access = _ACCESS.fullmatch(operand_text)
    if access and access["base"] in _WHOLE:
        return Action(Control.NEXT, tuple(_access(mnemonic, access)))
    return Action(Control.NEXT, _arithmetic(mnemonic, operand_text.split(", ", 2)))


def _arithmetic(mnemonic: str, operands: list[str]) -> tuple[Effect, ...]:
    if operands[0] not in _ANY_PART:
        return ()
    target = _ANY_PART[operands[0]]
    if operands[0] in _WHOLE and len(operands) > 1 and operands[1] in _WHOLE:
        source = _WHOLE[operands[1]]
        if mnemonic == "mov":
            return (Copy(target, source),)
        if mnemonic in ("add", "sub") and (amount := _immediate(operands[-1])) is not None:
            return (Copy(target, source, amount if mnemonic == "add" else -amount),)
    return (Clobber(target),)


def _access(mnemonic: str, access: re.Match[str]) -> list[Effect]:
    base, values = _WHOLE[access["base"]], access["values"].split(", ")
    offset = _immediate(access["offset"] or "#0")
    if mnemonic.startswith("st"):
        effects = _stores(mnemonic, values, base, offset)
    else:
        effects = _loads(mnemonic, values, base, offset)
    if access["before"] or access["after"]:
        step = _immediate(access["after"]) if access["after"] else offset
        effects.append(Clobber(base) if step is None else Copy(base, base, step))
    return effects


def _stores(mnemonic: str, values: list[str], base: int, offset: int | None) -> list[Effect]:
    if mnemonic.startswith(_EXCLUSIVE_STORES):
        return [Clobber(_ANY_PART[values[0]])] if values[0] in _ANY_PART else []
    if offset is None:
        return [IndexedStore(base)]
    if mnemonic not in _PLAIN_STORES:
        return [Store(None, base, offset, 1)]
    size = _SIZES.get(values[0][0], WORD)
    return [
        Store(_WHOLE.get(value), base, offset + index * size, size)
        for index, value in enumerate(values)
    ]


def _loads(mnemonic: str, values: list[str], base: int, offset: int | None) -> list[Effect]:
    if offset is None or mnemonic not in _PLAIN_LOADS or values[0].startswith("w"):
        return [Clobber(_ANY_PART[value]) for value in values if value in _ANY_PART]
    loads = [
        Load(_WHOLE[value], base, offset + index * WORD)
        for index, value in enumerate(values)
        if value in _WHOLE
    ]
    # Both halves of a pair use the base's old value.
    return [*sorted(loads, key=lambda load: load.target == base)]


def _immediate(text: str) -> int | None:
    match = _IMMEDIATE.fullmatch(text)
    return int(match[1], 0) << int(match[2] or 0) if match else None
