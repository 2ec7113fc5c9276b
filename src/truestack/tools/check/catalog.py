"""Every kind of finding. Codes are public and never change; docs/findings.md mirrors this table."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Kind(NamedTuple):
    severity: Severity
    perf: str
    fix: str
    # Whose outcome `perf` describes. Perf never reads a positions file.
    reader: str = "perf"


KINDS = {
    # The file
    "empty-dump": Kind(
        "error",
        "The whole injection fails, for every process in the recording.",
        "Write the header unbuffered, as soon as the file is created.",
    ),
    "file-name": Kind(
        "warning",
        "A dump that was recorded under this name is ignored.",
        "Name it `jit-<pid>.dump`, with the id of the process that maps it.",
    ),
    "header-version": Kind(
        "error",
        "The injection fails.",
        "Write version 1, although the specification's title says 2.",
    ),
    "header-size": Kind(
        "error",
        "Nothing is injected, or the injection fails.",
        "Write a file header of exactly 40 bytes.",
    ),
    "header-flags": Kind("error", "The injection fails.", "Set no flag."),
    "header-machine": Kind(
        "note",
        "The field is ignored, but other readers cannot tell how to disassemble the code.",
        "Write the ELF machine number: 62 for x86-64, 183 for AArch64.",
    ),
    "cycle-counter": Kind(
        "warning",
        "The injection fails unless the kernel supplies a conversion, which it does not in many"
        " virtual machines.",
        "Clear the flag and stamp records with `CLOCK_MONOTONIC` in nanoseconds.",
    ),
    "truncated": Kind(
        "warning",
        "The records before the cut are used, and later code has no names.",
        "Write each record with one unbuffered call, so that a killed process loses none.",
    ),
    "damaged": Kind(
        "error",
        "Everything after the damage is lost.",
        "Write each record whole and with its true length, under a lock.",
    ),
    "fork-repeat": Kind(
        "error",
        "Everything after the repeated block is lost, unless it happens to start at a record.",
        "Flush before `fork`, or do not buffer: the child writes the parent's pending bytes again.",
    ),
    # Records
    "unknown-record": Kind(
        "warning",
        "The record is skipped with a warning; old versions drop the whole dump.",
        "Write only the record ids 0 to 4, and keep other data in a file of its own.",
    ),
    "empty-record": Kind(
        "error",
        "Reading stops at any record of 16 bytes, so all later ones are lost.",
        "Write the close record last or not at all, and give every other record a payload.",
    ),
    "wall-clock": Kind(
        "error",
        "The code seems to appear after the last sample, so nothing gets a name.",
        "Stamp records with `CLOCK_MONOTONIC` in nanoseconds.",
    ),
    "pid-mismatch": Kind(
        "error",
        "The code is mapped into the process that the record names, so this one gets no names.",
        "Write the current process id in each record, and start a new dump after `fork`.",
    ),
    "load-padding": Kind(
        "error",
        "The code is taken from the record's end, so its bytes shift and disassembly is wrong.",
        "End the record with the code. Pad the name if records must be aligned.",
    ),
    "blank-code": Kind(
        "warning",
        "`perf annotate` shows these bytes, and readers that follow instructions cannot unwind.",
        "Write the load after the code has been copied to its address and relocated.",
    ),
    "duplicate-index": Kind(
        "error",
        "The later function overwrites the earlier one's file, which then has the wrong name.",
        "Give each load a new code index.",
    ),
    "move-unknown": Kind(
        "error",
        "A file that does not exist is mapped, so the moved code has no name.",
        "Give the move the code index of the load.",
    ),
    "move-unwinding": Kind(
        "warning",
        "The name follows the code, but stacks stop at its new address.",
        "Write new tables and a new load in place of the move.",
    ),
    "orphan-record": Kind(
        "warning",
        "The record is dropped, or applied to whichever function is loaded next.",
        "Write a function's line table, unwinding record and load together, under a lock.",
    ),
    # Unwinding tables
    "no-unwinding": Kind(
        "warning",
        "With `--call-graph dwarf`, stacks stop at this code, even if it keeps frame pointers.",
        "Write an unwinding record before each load: CFI, or the empty header for frame pointers.",
    ),
    "no-frame-pointer": Kind(
        "warning",
        "The frame pointer is followed all the same, so the caller is skipped or the stack is cut.",
        "Give the function CFI, or have it keep a frame pointer.",
    ),
    "unwinding-order": Kind(
        "error",
        "The tables are applied to the next function, which gets invented callers.",
        "Write the unwinding record before its load.",
    ),
    "eh-frame-hdr-order": Kind(
        "error",
        "Nothing is unwound.",
        "Write `.eh_frame` first and `.eh_frame_hdr` last, although the specification says the"
        " opposite.",
    ),
    "eh-frame-hdr-missing": Kind(
        "error",
        "Nothing is unwound, and the tables stay attached to later loads.",
        "End the data with the 20-byte `.eh_frame_hdr`, and state its size.",
    ),
    "eh-frame-hdr-table": Kind(
        "error",
        "The FDE is found only through the header's search table, so nothing is unwound.",
        "Write version 1, the encodings 0x1b, 0x03 and 0x3b, and a row for each FDE: the code and"
        " the FDE, both relative to the header.",
    ),
    "mapped-size": Kind(
        "error",
        "The tables are read through a mapping of that size, so nothing is unwound.",
        "Set the mapped size to the size of the unwinding data, header included. If other code"
        " follows too closely for that, use `truestack inject`.",
    ),
    "tables-overlap": Kind(
        "error",
        "The later load's mapping hides part of the earlier one, which loses its unwinding or its"
        " name.",
        "Leave the mapped size free after each function's end rounded up to 8, or use"
        " `truestack inject`.",
    ),
    "address-reuse": Kind(
        "warning",
        "Rules are cached by address, so where the earlier code was sampled, stacks are cut or"
        " invented.",
        "Put new code at new addresses while profiling, or use `truestack inject`.",
    ),
    "fde-range": Kind(
        "error",
        "Rules are applied to the wrong instructions or to none, so stacks are cut or invented.",
        "Compute the load's size and the FDE's start and range from one number: the size of the"
        " instructions. The tables follow them at the next multiple of 8.",
    ),
    "fde-absolute": Kind(
        "warning",
        "It unwinds, but samply and other readers of the injected files do not.",
        "Encode the FDE's start relative to itself (0x1b).",
    ),
    "cfi-invalid": Kind(
        "error",
        "Stacks stop at this function.",
        "Write a CIE for this processor that defines the CFA, then an FDE, each with its length.",
    ),
    "cfi-past-end": Kind(
        "warning",
        "The rule is never used, and those before it may be misplaced too.",
        "Advance by the distance from the previous rule, in units of the code alignment.",
    ),
    # CFI against code
    "cfi-mismatch": Kind(
        "error",
        "A sample at such an instruction gets an invented caller, or none.",
        "Start a new rule right after each instruction that moves the stack pointer, the frame"
        " register or the return address.",
    ),
    "cfi-frame-pointer": Kind(
        "warning",
        "The caller is found, but stacks stop or go astray at a frame that needs the register.",
        "Record where the frame pointer is saved, before it is overwritten.",
    ),
    "cfi-entry": Kind(
        "warning",
        "If the code is ever called, its first instructions get an invented caller.",
        "Nothing, if it is a split-off part that is entered with a frame. Otherwise start from"
        " the rule of a function just called.",
    ),
    "false-code": Kind(
        "note",
        "Unwinding is unaffected, but `perf annotate` shows these bytes.",
        "Record the instructions as they run, so that their CFI can be checked.",
    ),
    # Line tables
    "line-bias": Kind(
        "warning",
        "Every line is shown for later instructions than its own.",
        "Write true addresses. Since 2020 perf adds the offset of `.text` itself.",
    ),
    "line-order": Kind(
        "warning",
        "The table is applied to the next function, so this one has no lines.",
        "Write the line table right before its load.",
    ),
    "line-range": Kind(
        "warning",
        "Those rows match no sample.",
        "Give each row the address of an instruction in the function, not an offset.",
    ),
    "line-boundary": Kind(
        "warning",
        "Samples get the lines of other instructions.",
        "Write addresses of machine code, not bytecode offsets.",
    ),
    "line-end": Kind(
        "note",
        "The last row covers no bytes, so the code from there on has no line.",
        "Append a row at the code's end.",
    ),
    "line-damaged": Kind(
        "warning",
        "Rows after the damage are misread, and give wrong files and lines.",
        "Write as many rows as the count says, each with a file name that holds no NUL.",
    ),
    # The positions file
    "positions-unusable": Kind(
        "error",
        "Inlining, tiers and deopts are lost.",
        "Write the header line, unbuffered, before the dump is mapped.",
        "truestack",
    ),
    "positions-truncated": Kind(
        "warning",
        "The line is skipped, and code that it may have described is marked unsure.",
        "Write each line with one unbuffered call, so that a killed process loses none.",
        "truestack",
    ),
    "positions-damaged": Kind(
        "error",
        "The line is skipped or a frame is unresolved, and code that it may have described is"
        " marked unsure.",
        "Write each line whole, under a lock, and define each script and function before its"
        " first use.",
        "truestack",
    ),
    "positions-index": Kind(
        "error",
        "The code that was meant gets no inlined frames, or another's.",
        "Write one `code` line for a load, with that load's code index.",
        "truestack",
    ),
    "positions-range": Kind(
        "warning",
        "It matches no sample, and those before it may be misplaced too.",
        "Give each position its offset from the first instruction, not an address.",
        "truestack",
    ),
    "inlining-id": Kind(
        "error",
        "The frames there are shown as `(unresolved function)`.",
        "Use the row's number in the same record's `inlinings`, or -1 for the compiled function.",
        "truestack",
    ),
    "positions-time": Kind(
        "error",
        "Code is freed, and deopts are charged, at the wrong time.",
        "Stamp events with the dump's clock, `CLOCK_MONOTONIC` in nanoseconds.",
        "truestack",
    ),
    "free-address": Kind(
        "error",
        "Whatever code is there loses its name, and the freed code keeps its own.",
        "Give the address at which the code starts now.",
        "truestack",
    ),
    "deopt-stack": Kind(
        "warning",
        "The deopt is shown at a place that is not in its function.",
        "List the failed check first, and the compiled function last.",
        "truestack",
    ),
}
