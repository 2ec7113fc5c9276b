"""Checks of the file as a whole, and of the records that place code."""

import re

from truestack import arch
from truestack.formats import jitdump
from truestack.formats.jitdump import Close, DebugInfo, Header, Load, Move, Unknown
from truestack.formats.text import counted
from truestack.tools.check.catalog import Severity
from truestack.tools.check.dump_findings import Findings
from truestack.tools.dump_file import DumpFile, Function

_DAMAGE_CODES = {"cut": "truncated", "junk": "damaged", "repeat": "fork-repeat"}
_NAME = re.compile(r"jit-(\d+)\.dump(?:\.(?:gz|zst|xz|bz2))?")


def check_file(dump: DumpFile, header: Header, findings: Findings) -> None:
    _check_header(dump, header, findings)
    _check_pids(dump, header, findings)
    for damage in dump.damage:
        message = f"at offset {damage.offset}, {counted(damage.length, 'byte')}: {damage.cause}"
        findings.add(_DAMAGE_CODES[damage.kind], damage.offset, message)
    _check_records(dump, findings)
    # What a cut leaves without its load is explained already.
    end = dump.functions[-1].load.offset if dump.functions else 0
    for orphan in dump.orphans:
        if not dump.is_cut or orphan.offset < end:
            kind = "line table" if isinstance(orphan, DebugInfo) else "unwinding record"
            message = f"the {kind} at offset {orphan.offset} has no load"
            findings.add("orphan-record", orphan.offset, message)


def _check_header(dump: DumpFile, header: Header, findings: Findings) -> None:
    if header.version > jitdump.VERSION:
        findings.add("header-version", 0, f"the header has version {header.version}")
    if header.size != jitdump.FILE_HEADER.size:
        findings.add("header-size", 0, f"the header has {header.size} bytes")
    if unknown := header.flags & ~jitdump.FLAG_ARCH_TIMESTAMP:
        findings.add("header-flags", 0, f"the header has the unknown flags {unknown:#x}")
    elif dump.uses_cycle_counter:
        findings.add("cycle-counter", 0, "the header says that times count processor cycles")
    if header.elf_machine not in arch.BY_ELF_MACHINE:
        guess = dump.architecture
        outcome = f"it is taken to be {guess.name}" if guess else "the code cannot be checked"
        findings.add("header-machine", 0, f"the machine is {header.elf_machine}; {outcome}")


def _check_pids(dump: DumpFile, header: Header, findings: Findings) -> None:
    name, pids = dump.path.name, {function.load.pid for function in dump.functions}
    match = _NAME.fullmatch(name)
    # Perf never reads the header's pid: it goes by the name and the records.
    own = int(match[1]) if match and int(match[1]) in pids else header.pid
    if dump.path.is_file() and not (match and int(match[1]) == own):
        # Any other name is more likely a copy's than the JIT's choice.
        severity: Severity = "warning" if name.startswith("jit-") else "note"
        findings.add("file-name", None, f"the file is {name}, not jit-{own}.dump", severity)
    for function in dump.functions:
        if (pid := function.load.pid) != own:
            message = f"the load has pid {pid}, in the dump of process {own}"
            # Among sound records, these may come from a child that shares the file.
            findings.add("pid-mismatch", function.load, message, "warning" if own in pids else None)


def _check_records(dump: DumpFile, findings: Findings) -> None:
    functions = iter(dump.functions)
    by_index: dict[tuple[int, int], Function] = {}
    for number, record in enumerate(dump.records, 1):
        if isinstance(record, Load):
            _check_load(dump, record, by_index.get((record.pid, record.code_index)), findings)
            by_index[record.pid, record.code_index] = next(functions)
        elif isinstance(record, Move):
            _check_move(record, by_index.get((record.pid, record.code_index)), findings)
        elif isinstance(record, (Close, Unknown)):
            if record.length == jitdump.PREFIX.size and number < len(dump.records):
                lost = counted(len(dump.records) - number, "record")
                message = f"the record at offset {record.offset} has 16 bytes, with {lost} after it"
                findings.add("empty-record", record.offset, message)
            if isinstance(record, Unknown):
                message = f"the record at offset {record.offset} has the id {record.id}"
                findings.add("unknown-record", record.offset, message)


def _check_load(dump: DumpFile, load: Load, twin: Function | None, findings: Findings) -> None:
    if twin:
        message = f"the code index {load.code_index} was used before, for {twin.load.name}"
        findings.add("duplicate-index", load, message)
    if any(load.padding):
        message = f"the record is {counted(len(load.padding), 'byte')} longer than name and code"
        findings.add("load-padding", load, message)
    if dump.wall_clock_ns(load.time):
        findings.add("wall-clock", load, f"the load's time, {load.time}, counts from 1970")


def _check_move(move: Move, moved: Function | None, findings: Findings) -> None:
    if moved is None:
        message = f"the move at offset {move.offset} has index {move.code_index}, which no load has"
        findings.add("move-unknown", move.offset, message)
    elif moved.tables and moved.tables.entries:
        findings.add("move-unwinding", moved.load, f"it is moved to {move.new_address:#x}")
