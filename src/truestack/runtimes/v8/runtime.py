"""Follows a process that runs V8: a log for each isolate, and one jitdump for them all."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from time import monotonic_ns

from truestack.formats.elf import ElfFile
from truestack.model.code import (
    BytecodePlace,
    Code,
    CodeAddress,
    CodeEvent,
    CodeOutdated,
    FoundCode,
    Step,
)
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.frames import Frame, Function, Owner
from truestack.runtimes import unprepared
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.jitdump import JitdumpFile
from truestack.runtimes.notices import FILES_ENDED, Notices
from truestack.runtimes.runtime import (
    JITDUMP_PATH,
    Coverage,
    Runtime,
    RuntimeBinary,
    RuntimeSupport,
    exports,
)
from truestack.runtimes.target import Host
from truestack.runtimes.v8 import advice, chromium, embedded, flags, journal, owners, v8_reasons
from truestack.runtimes.v8.builtins import Builtin
from truestack.runtimes.v8.bytecode import BytecodeFinder
from truestack.runtimes.v8.code import JsCode, MachineCode, ProcessContext, forget_tables
from truestack.runtimes.v8.followed_log import FollowedLog
from truestack.runtimes.v8.heap import heap_reasons
from truestack.runtimes.v8.heap.build import V8Binary
from truestack.runtimes.v8.heap.meter import V8Meter
from truestack.runtimes.v8.heap.objects import FunctionKey
from truestack.runtimes.v8.heap.source import HeapSource
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.labels import as_bytecode_if_interpreted, labelled_code
from truestack.runtimes.v8.log_store import LogStore
from truestack.runtimes.v8.logs import Logs
from truestack.runtimes.v8.overwriting import original_instructions
from truestack.runtimes.v8.paired_dump import PairedDump
from truestack.runtimes.v8.scripts import Scripts
from truestack.runtimes.v8.shape_queue import KeyedFunctions, ShapeQueue
from truestack.runtimes.v8.v8_traits import V8_TRAITS
from truestack.unwind import steps

_KNOWN_NAMES = re.compile(r"/(?:node(?:js)?|libnode\.so[.\d]*|deno|d8)$")
_V8_SYMBOL = b"_ZN2v82V810GetVersionEv"
_LARGEST_SOURCE = 256 << 20
# The last record of a process that is killed may lack its log line.
_TOLERATED_GAPS = 3
# ProfilerEventsProcessor, in src/profiler/cpu-profiler.cc. The log is suspended while it runs.
_PROFILER_THREAD = "v8:ProfEvntProc"


class V8(Runtime):
    name = "v8"
    keeps_frame_pointers = True

    def __init__(self, host: Host, *, is_chromium: bool = False) -> None:
        super().__init__(host)
        self._is_chromium, self._has_jit_memory = is_chromium, False
        self._context = ProcessContext(
            host.arch,
            host.reports,
            self._instructions,
            set(),
            from_memory=lambda code: self._memory.described(code),
            interpreted_regexp=self._interpreted_regexp if host.target.live else None,
        )
        self._scripts = Scripts(host.reports, self._read_file, self._environment)
        self._memory: HeapSource = HeapSource(host, self._context, self._scripts)
        self.heap_meter = V8Meter(host, self._memory.new_memory)
        queue = partial(ShapeQueue, host, self._memory.new_memory, self._functions_among)
        self._slow_accesses, self._failed_checks = queue(megamorphic=True), queue(megamorphic=False)
        self._bytecode = BytecodeFinder()
        self._paired = PairedDump(self._context, dates_logs=host.monotonic)
        new_isolate = partial(Isolate, self._context, self._scripts, LogStore())
        self._logs = Logs(host, new_isolate, self._paired, self._context.flags)
        self._notices = Notices(host)
        # What the logs have shown. Flags for perf alone give one with nothing in it.
        self._logs_code = self._logs_deopts = self._ran_wasm = False
        self._is_fork = self._has_ended = self._has_told_of_damage = self._was_suspended = False
        self._suspensions: list[CodeOutdated] = []
        # The time of the latest news from a log.
        self._logged_until = 0

    def forked(self, child: Host) -> Runtime:
        runtime = V8(child, is_chromium=self._is_chromium)
        # A renderer is forked from a zygote, which has yet to start V8.
        if self._is_chromium and not self._has_jit_memory:
            return runtime
        runtime._bytecode, runtime._is_fork = self._bytecode.forked(child.started), True
        runtime._memory = self._memory
        return runtime

    def sources(self) -> Sequence[CodeSource]:
        # A fork goes by its parent's memory, which waits for it to exec.
        return [self] if self._is_fork else [self, self._memory]

    def shown_by(self, binary: RuntimeBinary) -> None:
        if isinstance(binary.contents, V8Binary):
            self._memory.found_in(binary.contents)

    @property
    def supersedes_shared_files(self) -> bool:
        return self._is_fork or self._logs_code or self._paired.dump is not None

    @property
    def known_until(self) -> int:
        """With nothing else to name code, samples wait for what the dump has in its buffer."""
        may_lag = self._has_only_a_dump and self.host.target.live and not self._has_ended
        return self._paired.unlogged_until if may_lag else END_OF_TIME

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        if journal.NAME in mapping.path:
            self._logs.open_journal(mapping)
        elif JITDUMP_PATH.search(mapping.path):
            self._open_jitdump(mapping)
        else:
            is_notice = self._notices.take(mapping)
            self._has_jit_memory |= not (is_binary or is_notice)
            return False
        return True

    def thread_named(self, name: str, time: int) -> None:
        if name == _PROFILER_THREAD:
            # The jitdump goes on, but lags in its buffer.
            self._suspensions.append(CodeOutdated(time, v8_reasons.AFTER_SUSPENSION))
            for log in self._logs.followed:
                log.isolate.table.suspended_at = max(time - log.clock.began, 0)

    def _open_jitdump(self, marker: Mapped) -> None:
        is_wanted = self._paired.dump is None and not self._logs.journal_is_lost
        if is_wanted and (named := JITDUMP_PATH.search(marker.path)):
            dump = JitdumpFile.open(self.host, marker, only_loads=True)
            self._paired.open(dump, may_free=self.host.target.is_disposable(marker.path))
            self._logs.pids.add(int(named[1]))
            self._logs.folder = os.path.dirname(marker.path)

    def read(self, final: bool) -> list[CodeEvent]:
        self._has_ended = final
        self._bytecode.release_retired()
        events = self._notices.outdate([] if self._is_fork else self._read_code(final), FILES_ENDED)
        gaps = [each for each in events if type(each) is CodeOutdated]
        events += map(self._bytecode.doubt, gaps)
        if gaps:
            self._memory.take_over(min(gap.time for gap in gaps), from_log=self._logs_code)
        elif not (self._is_fork or self._expects_log):
            self._memory.take_over(self.host.started)
        for log in self._logs.followed.copy():
            self._report_log(log, is_complete=final or log.has_ended)
            if log.has_ended:
                self._logs.followed.remove(log)
                # Its isolate ran no code after now.
                ended = monotonic_ns() if self.host.target.live else END_OF_TIME
                events.append(self._bytecode.end_of(log, ended))
                log.isolate.retire(log.clock.began)
        if not final:
            self._slow_accesses.serve()
            self._failed_checks.serve()
        return events

    def look_at_shapes(self, access: Frame) -> None:
        self._slow_accesses.add([access])
        self._slow_accesses.serve()

    def report(self, coverage: Coverage) -> None:
        reports, taken = self.host.reports, self._context.flags
        for log in self._logs.followed:
            self._report_log(log, is_complete=True)
            log.isolate.warn_of_oddities()
        self._scripts.report()
        advice.tell_of_missing_flags(reports, self._logs.flags_lacking)
        advice.tell_of_precision(reports, taken, ran_wasm=self._ran_wasm)
        asked_for_deopts = self._logs_code and flags.LOG_DEOPTS in taken
        reports.logs_deopts |= self._logs_deopts or asked_for_deopts
        notice, from_memory = self._notices.first(), self._memory.is_naming
        if self._logs_code or self._is_fork:
            since = heap_reasons.FROM_MEMORY_SINCE if from_memory else v8_reasons.MARKED_SINCE
            self._notices.warn_that_names_ended(FILES_ENDED, since)
            if self._was_suspended:
                reports.warn(
                    heap_reasons.LOG_SUSPENDED if from_memory else v8_reasons.SUSPENDED_LOG
                )
        elif from_memory and not self._logs.journal_is_lost:
            advice.tell_of_naming_from_memory(self.host, notice)
            if coverage.ran_unknown_code:
                reports.note(heap_reasons.CODE_OUTSIDE_THE_HEAP)
        elif self._logs.journal_is_lost:
            reports.warn(unprepared.side_file_lost(self.host))
        elif self._memory.is_starting and not self._has_ended:
            return
        elif self._is_chromium and not self._logs.has_journal:
            has_names = self._paired.has_code or coverage.has_perf_map
            unknown = coverage.ran_unknown_code
            advice.tell_of_chromium(reports, has_names=has_names, ran_unknown_code=unknown)
        elif not self._logs.has_journal or coverage.ran_unknown_code or notice is not None:
            has_names = self._paired.has_code or coverage.has_perf_map
            reports.warn(advice.without_log(self.host, notice, has_names=has_names))
            if self.host.target.live and not self._expects_log:
                process = {"program": self.host.name, "pid": self.host.target.pid}
                reports.note(heap_reasons.NOT_READ(**process, why=self._memory.why_not))

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        return True  # in `report`

    def close(self) -> None:
        self._logs.close()
        self._paired.close()
        self._bytecode.close()
        forget_tables()

    def named_code(self, start: int, size: int, name: str) -> Code:
        return labelled_code(self._memory.context, start, size, name)

    def from_perf_map(self, event: CodeEvent) -> CodeEvent:
        return as_bytecode_if_interpreted(event)

    def code_at(self, address: CodeAddress) -> FoundCode | None:
        return self._memory.code_at(address)

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        # A late record names the frame, and must not hide that it may have been in a prologue.
        is_promised = not (interrupted and self._has_only_a_dump)
        return steps.by_frame_pointer(self.host.arch, promised=is_promised)

    def bytecode_at(
        self, pointer: int, offset: int, loaded: dict[int, Code]
    ) -> BytecodePlace | None:
        return self._bytecode.find(pointer, offset, loaded)

    @property
    def _expects_log(self) -> bool:
        has_journal = self._logs.has_journal and not self._logs.journal_is_lost
        return self._logs_code or (has_journal and self._notices.first() is None)

    @property
    def _has_only_a_dump(self) -> bool:
        has_other = self._logs_code or self._logs.has_journal or self._memory.is_naming
        return self._paired.dump is not None and not has_other

    def _read_code(self, final: bool) -> list[CodeEvent]:
        self._read_logs(final)
        events: list[CodeEvent] = []
        if self._paired.read(final, has_logs=self._logs_code):
            # A line follows its record at once, so one that is missing now will never come.
            self._read_logs(final)
            events += (loads := self._paired.unlogged_code())
            # The only sign of a suspension that ended before we attached.
            unlogged = [each.time for each in loads if isinstance(each.code, JsCode)]
            is_explained = self._notices.times or self._logs.journal_is_damaged
            if unlogged and self._paired.never_logged > _TOLERATED_GAPS and not is_explained:
                since, why = max(unlogged), v8_reasons.AFTER_SUSPENSION
                self._suspensions.append(CodeOutdated(since, why, only_bytecode=True))
        if not self._logs_code and self._paired.dump is None:
            return []
        for log in self._logs.followed:
            news = log.events() + self._bytecode.steps(log)
            self._logged_until = max([self._logged_until, *(each.time for each in news)])
            events += news
        while self._logs_code and self._suspensions:
            self._was_suspended = True
            events.append(self._suspensions.pop(0))
        if self._logs.journal_is_damaged and not self._has_told_of_damage:
            self._has_told_of_damage = True
            self.host.reports.warn(v8_reasons.LOG_DAMAGED)
            events.append(CodeOutdated(self._logged_until, v8_reasons.AFTER_DAMAGE))
        return events

    def _read_logs(self, final: bool) -> None:
        self._logs.read(final)
        self._logs_code |= any(log.isolate.has_code for log in self._logs.followed)

    def _report_log(self, log: FollowedLog, *, is_complete: bool) -> None:
        deopts = self.host.reports.deopts
        earlier = len(deopts)
        log.isolate.report(log.clock.began, is_complete=is_complete)
        self._failed_checks.add(
            deopt.stack[0]
            for deopt in deopts[earlier:]
            if deopt.reason in V8_TRAITS.shape_deopts
            and deopt.stack[0].function.owner is not Owner.RUNTIME
        )
        self._logs_deopts |= log.isolate.has_deopts
        self._ran_wasm |= log.isolate.has_wasm

    def _functions_among(self, identities: set[Function]) -> KeyedFunctions:
        yield from self._memory.functions_among(identities)
        for log in self._logs.followed:
            for script, function in log.isolate.objects.among(identities):
                yield FunctionKey(script, function.start, function.end), function

    def _interpreted_regexp(self, builtin: Frame, *arguments: int | None) -> FoundCode | None:
        return self._memory.interpreted_regexp(builtin, *arguments)

    def _instructions(self, code: MachineCode) -> bytes | None:
        return (
            (self.host.read_mapped(code.start, code.size) if isinstance(code, Builtin) else None)
            or self._paired.instructions(code)
            # The record may still be in V8's buffer.
            or original_instructions(self.host.target.read_memory, code.start, code.size)
            or self._flushed_at_exit(code)
        )

    def _flushed_at_exit(self, code: MachineCode) -> bytes | None:
        """A process that has ended since the last read has no memory, but a longer dump."""
        self._paired.read(final=False, has_logs=self._logs_code)
        return self._paired.instructions(code)

    def _environment(self) -> Mapping[str, str]:
        target = self.host.target
        known = target.environment if isinstance(target, unprepared.LiveProcess) else None
        return known or os.environ

    def _read_file(self, path: str) -> bytes | None:
        if (file := self.host.target.open(path)) is None:
            return None
        with file:
            return file.read(_LARGEST_SOURCE)


def _inspect(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
    is_named_so = journal.NAME in mapping.path or _KNOWN_NAMES.search(mapping.original_path)
    exports_v8 = exports(elf, _V8_SYMBOL)
    is_chromium = chromium.is_chromium(mapping.original_path, elf, exports_v8=exports_v8)
    if not (is_named_so or exports_v8 or is_chromium):
        return None
    attach = partial(V8, is_chromium=is_chromium)
    return RuntimeBinary(attach, contents=elf and V8Binary(elf, mapping.path))


SUPPORT = RuntimeSupport(owners.classify, _inspect, embedded.inspect_name)
