"""Follows a process that runs the JVM."""

from truestack.formats.elf import ElfFile
from truestack.model.code import BytecodePlace, Code, CodeEvent, Step
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.reasons import Reason
from truestack.runtimes import notices, unprepared
from truestack.runtimes.clock_shift import take_clock_shift
from truestack.runtimes.jvm import agent_file, jvm_owners, jvm_reasons
from truestack.runtimes.jvm.agent_file import AgentFile
from truestack.runtimes.jvm.code_kinds import Interpreted, Listed
from truestack.runtimes.notices import FILES_ENDED, Notice, Notices
from truestack.runtimes.runtime import Coverage, Runtime, RuntimeBinary, RuntimeSupport
from truestack.runtimes.target import Host
from truestack.unwind import steps


class Jvm(Runtime):
    name = "jvm"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._agent: AgentFile | None = None
        self._notices = Notices(host)
        self._is_fork = self._file_is_lost = False

    def forked(self, child: Host) -> Runtime:
        runtime = Jvm(child)
        runtime._is_fork = True
        return runtime

    @property
    def supersedes_shared_files(self) -> bool:
        return self._agent is not None

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        if self._notices.take(mapping) or agent_file.NAME not in mapping.path:
            return False
        if self._agent is None:
            take_clock_shift(self.host, mapping)
            if file := self.host.target.open_mapped(mapping):
                self._agent = AgentFile(
                    self.host, file, self.host.target.is_disposable(mapping.path)
                )
            self._file_is_lost = file is None
        return True

    def read(self, final: bool) -> list[CodeEvent]:
        return self._notices.outdate(self._agent.read(), FILES_ENDED) if self._agent else []

    @property
    def known_until(self) -> int:
        return self._agent.known_until if self._agent else END_OF_TIME

    def report(self, coverage: Coverage) -> None:
        warn = self.host.reports.warn
        if self._agent is not None:
            self._notices.warn_that_names_ended(FILES_ENDED, jvm_reasons.MARKED_SINCE)
            if Notice.JVM_UNKNOWN_VERSION in self._notices.times:
                why = notices.explanation(Notice.JVM_UNKNOWN_VERSION)
                warn(jvm_reasons.INTERPRETED_NAMELESS(why=why))
        elif coverage.has_perf_map:
            warn(jvm_reasons.ONLY_PERF_MAP(why=self._why_no_agent()))

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        if self._agent is not None or self._is_fork or coverage.has_perf_map:
            return True
        if not coverage.has_jitdump:
            self.host.reports.warn(self._why_nameless())
        return not coverage.has_jitdump

    def close(self) -> None:
        if self._agent is not None:
            self._agent.close()

    def _why_nameless(self) -> Reason:
        if self._file_is_lost:
            return unprepared.side_file_lost(self.host)
        target = self.host.target
        is_attached = isinstance(target, unprepared.LiveProcess) and not target.was_launched
        pid = target.pid if is_attached else None
        return jvm_reasons.nameless(why=self._why_no_agent(), attached_pid=pid)

    def _why_no_agent(self) -> str:
        if (notice := self._notices.first()) is not None:
            return jvm_reasons.AGENT_STAYED_OUT(why=notices.explanation(notice))
        if not self.host.target.live:
            return jvm_reasons.IMPORTED
        if unprepared.has_agent(self.host):
            return jvm_reasons.OTHER_LAUNCHER
        return unprepared.why_no_agent(self.host)

    def named_code(self, start: int, size: int, name: str) -> Code:
        return Listed(self.host.arch, name)

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        has_frame = self._agent is not None and not interrupted
        return steps.by_frame_pointer(self.host.arch, promised=has_frame)

    def bytecode_at(
        self, pointer: int, offset: int, loaded: dict[int, Code]
    ) -> BytecodePlace | None:
        method = self._agent.interpreted.get(pointer) if self._agent and pointer else None
        return BytecodePlace(pointer, Interpreted(method), 0) if method else None


def _inspect(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
    return RuntimeBinary(Jvm) if jvm_owners.LIBRARY_PATH.search(mapping.original_path) else None


SUPPORT = RuntimeSupport(jvm_owners.classify, _inspect)
