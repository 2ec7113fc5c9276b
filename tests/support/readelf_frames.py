"""Unwinding tables as readelf interprets them, and ours in the same notation."""

import re
import subprocess

from tests.support.machine import program
from truestack.arch import X86_64
from truestack.formats import cfi
from truestack.model.rules import Where

_FDE = re.compile(r"([0-9a-f]+) \w+ \w+ FDE cie=(\w+) pc=(\w+)\.\.(\w+)")
_X86_NAMES = X86_64.register_names


def readelf_fdes(path):
    """Yields (offset, start, end, text of the rows) for each FDE. Parse the text with `table`."""
    command = [program("readelf"), "--debug-dump=frames-interp,no-follow-links", str(path)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    initial_rows = {}
    for entry in text.split("\n\n"):
        heading, _, rows = entry.strip("\n").partition("\n")
        if " CIE " in heading:
            initial_rows[int(heading.split()[0], 16)] = rows
        elif match := _FDE.match(heading):
            offset, cie, start, end = (int(field, 16) for field in match.groups())
            yield offset, start, end, rows or initial_rows[cie].replace("0" * 16, f"{start:x}")


def table(text, return_column):
    heading, *lines = re.sub(r" \(\w+\)", "", text).splitlines()
    columns = [return_column if name == "ra" else _number(name) for name in heading.split()[2:]]
    rows = {}
    for address, cfa, *cells in map(str.split, lines):
        if match := re.fullmatch(r"(\w+)([+-]\d+)", cfa):
            cfa = (_number(match[1]), int(match[2]))
        # readelf writes "u" both for an undefined register and for one that has no rule yet.
        saved = {n: cell for n, cell in zip(columns, cells, strict=True) if cell not in ("u", "s")}
        rows[int(address, 16)] = (cfa, saved)
    return _changes(rows.items())


def our_table(fde):
    return _changes(
        (
            address,
            (
                "exp" if rule.cfa_expression else (rule.cfa_register, rule.cfa_offset),
                {s.register: _cell(s) for s in rule.saved if s.where is not Where.UNDEFINED},
            ),
        )
        for address, rule in cfi.rows(fde)
    )


def _cell(saved):
    notation = {
        Where.AT_CFA_OFFSET: "c{:+}",
        Where.IS_CFA_OFFSET: "v{:+}",
        Where.IN_REGISTER: "r{}",
        Where.AT_EXPRESSION: "exp",
        Where.IS_EXPRESSION: "vexp",
    }
    return notation[saved.where].format(saved.operand)


def _number(name):
    if name in _X86_NAMES:
        return _X86_NAMES.index(name)
    if name == "sp":
        return 31
    bank, index = re.fullmatch(r"([a-z]+)(\d+)", name).groups()
    return {"x": 0, "r": 0, "v": 64, "xmm": 17}[bank] + int(index)


def _changes(rows):
    kept = []
    for address, row in rows:
        if not kept or kept[-1][1] != row:
            kept.append((address, row))
    return kept
