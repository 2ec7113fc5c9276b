"""Follows a process that runs V8: a log for each isolate, and one jitdump for them all."""

import os
import re
from collections.abc import Sequence
from functools import partial

from truestack.formats.elf import ElfFile
from truestack.model.code import BytecodeLoaded, Code, CodeEvent, CodeLoaded
from truestack.model.events import Mapped
from truestack.model.frames import INTERPRETER, Frame
from truestack.runtimes.jitdump import JitdumpFile
from truestack.runtimes.runtime import JITDUMP_PATH, Runtime, exports
from truestack.runtimes.target import Host
from truestack.runtimes.v8 import advice, flags, logs, owners
from truestack.runtimes.v8.builtins import Builtin
from truestack.runtimes.v8.bytecode import BytecodeFinder
from truestack.runtimes.v8.code import JsCode, MachineCode, Surroundings
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.labels import labelled_code
from truestack.runtimes.v8.logs import FollowedLog
from truestack.runtimes.v8.paired_dump import PairedDump
from truestack.runtimes.v8.scripts import Scripts

_KNOWN_NAMES = re.compile(r"/(?:node(?:js)?|libnode\.so[.\d]*|deno|d8)$")
_V8_SYMBOL = b"_ZN2v82V810GetVersionEv"
_LARGEST_SOURCE = 256 << 20
# The last record of a process that is killed may lack its log line.
_TOLERATED_GAPS = 3
_FEW_LOGS = 8


class V8(Runtime):
    keeps_frame_pointers = True
    prepare = staticmethod(flags.prepare)
    classify = staticmethod(owners.classify)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._around = Surroundings(host.arch, host.builder, self._instructions, set())
        self._scripts = Scripts(host.builder, self._read_file)
        self._bytecode = BytecodeFinder()
        self._logs: list[FollowedLog] = []
        self._logs_worth_a_look = _FEW_LOGS
        # What the logs have shown. Flags for perf alone give one with nothing in it.
        self._logs_code = self._logs_deopts = self._ran_wasm = False
        self._paired = PairedDump(self._around, dates_logs=host.monotonic)
        self._folder: str | None = None
        self._pids = {host.target.pid}
        self._report: Mapped | None = None
        self._is_fork = self._report_is_read = False

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        if flags.REPORT_NAME in mapping.path or _KNOWN_NAMES.search(mapping.original_path):
            return True
        return exports(elf, _V8_SYMBOL)

    def forked(self, child: Host) -> Runtime:
        runtime = V8(child)
        runtime._bytecode, runtime._is_fork = self._bytecode, True
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if flags.REPORT_NAME in mapping.path:
            self._report, self._folder = mapping, os.path.dirname(mapping.path)
        else:
            super().mapped(mapping, is_binary)

    def open_jitdump(self, marker: Mapped) -> None:
        if self._paired.dump is None and (named := JITDUMP_PATH.search(marker.path)):
            self._paired.dump = JitdumpFile.open(self.host, marker, only_loads=True)
            self._pids.add(int(named[1]))
            if not self.host.target.live:
                self._folder = os.path.dirname(marker.path)

    def read(self, final: bool) -> list[CodeEvent]:
        if self._is_fork:
            return []
        ended = self._ended_logs()
        self._read_logs(final)
        events: list[CodeEvent] = []
        if self._paired.read(final, has_logs=self._logs_code):
            # A line follows its record at once, so one that is missing now will never come.
            self._read_logs(final)
            events = self._paired.unlogged_code()
        if not self._logs_code and self._paired.dump is None:
            return [_as_bytecode_if_so(event) for event in super().read(final)]
        events += [event for log in self._logs for event in log.events()]
        for log in ended:
            self._retire(log)
        return events

    def finish(self, ran_unknown_code: bool) -> None:
        builder, taken = self.host.builder, self._around.flags
        for log in self._logs.copy():
            self._retire(log)
        self._scripts.finish()
        advice.tell_of_precision(builder, taken, ran_wasm=self._ran_wasm)
        asked_for_deopts = self._logs_code and "--log-deopt" in taken
        builder.run.deopts_logged |= self._logs_deopts or asked_for_deopts
        if self._logs_code:
            if self._paired.never_logged > _TOLERATED_GAPS:
                builder.warn(advice.SUSPENDED_LOG)
        elif not self._is_fork and (self._report is None or ran_unknown_code):
            has_names = self._paired.dump is not None or self.perf_map.found
            builder.warn(advice.without_log(self.host, has_names))
        self.close()

    def close(self) -> None:
        for log in self._logs:
            log.file.close()
        self._paired.close()
        super().close()

    def named_code(self, start: int, size: int, name: str) -> Code:
        return labelled_code(self._around, start, size, name)

    def bytecode_at(self, pointer: int, offset: int, loaded: dict[int, Code]) -> Sequence[Frame]:
        return self._bytecode.frames(pointer, offset, loaded)

    def _read_logs(self, final: bool) -> None:
        is_ours = partial(logs.belongs, self.host, self._pids)
        new = self.host.target.new_files(logs.HEAD, self._folder, is_ours)
        for file in sorted(new, key=logs.age):
            self._logs.append(FollowedLog(self.host, file, Isolate(self._around, self._scripts)))
        # The report is complete once V8 has opened a log.
        if (self._logs or final) and not self._report_is_read:
            self._read_report()
        for log in self._logs:
            for event in log.read(final):
                self._paired.logged(event, log.clock)
            self._logs_code |= log.isolate.has_code

    def _ended_logs(self) -> list[FollowedLog]:
        """Those of workers that are gone: a test runner may start one for each of its files."""
        if len(self._logs) < self._logs_worth_a_look:
            return []
        still_open = self.host.target.held_open([log.file for log in self._logs])
        self._logs_worth_a_look = 2 * len(still_open) + _FEW_LOGS
        return [log for log in self._logs if log.file not in still_open]

    def _retire(self, log: FollowedLog) -> None:
        log.isolate.finish(self.host.process, log.clock.began)
        self._logs_deopts |= log.isolate.has_deopts
        self._ran_wasm |= log.isolate.has_wasm
        log.file.close()
        self._logs.remove(log)

    def _read_report(self) -> None:
        if self._report is None or (file := self.host.target.open_mapped(self._report)) is None:
            return
        self._report_is_read = True
        with file:
            lines = file.read().decode(errors="replace").splitlines()
        # Deno takes its flags from the environment, and so leaves the report empty.
        taken = [line[1:] for line in lines if line[0] == "+"] if lines else flags.ALWAYS_FOR_DENO
        self._around.flags.update(taken)
        advice.tell_of_missing_flags(self.host.builder, (x[1:] for x in lines if x[0] == "-"))

    def _instructions(self, code: MachineCode) -> bytes | None:
        return (
            (self.host.read_mapped(code.start, code.size) if isinstance(code, Builtin) else None)
            or self._paired.instructions(code)
            # The record may still be in V8's buffer.
            or self.host.target.read_memory(code.start, code.size)
            or self._flushed_at_exit(code)
        )

    def _flushed_at_exit(self, code: MachineCode) -> bytes | None:
        """A process that has ended since the last read has no memory, but a longer dump."""
        self._paired.read(final=False, has_logs=self._logs_code)
        return self._paired.instructions(code)

    def _read_file(self, path: str) -> bytes | None:
        if (file := self.host.target.open(path)) is None:
            return None
        with file:
            return file.read(_LARGEST_SOURCE)


def _as_bytecode_if_so(event: CodeEvent) -> CodeEvent:
    """A perf map lists bytecode among the machine code."""
    match event:
        case CodeLoaded(time, start, size, JsCode() as code) if code.tier == INTERPRETER:
            return BytecodeLoaded(time, start, size, code)
    return event
