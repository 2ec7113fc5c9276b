"""Follows a process that runs the JVM."""

from collections.abc import Sequence

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent, Step
from truestack.model.events import Mapped
from truestack.model.frames import INTERPRETER, Frame
from truestack.runtimes import notices, unprepared
from truestack.runtimes.jvm import agent_file, owners
from truestack.runtimes.jvm.agent_file import AgentFile
from truestack.runtimes.jvm.code import Listed
from truestack.runtimes.notices import FILES_ENDED, Notice, Notices
from truestack.runtimes.runtime import Runtime
from truestack.runtimes.target import Host
from truestack.unwind import steps

_MARKED_SINCE = "Methods are marked unsure from then on, and newer ones have no names."


class Jvm(Runtime):
    classify = staticmethod(owners.classify)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._agent: AgentFile | None = None
        self._notices = Notices(host)
        self._is_fork = self._file_is_lost = False

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        return owners.LIBRARY_PATH.search(mapping.original_path) is not None

    def forked(self, child: Host) -> Runtime:
        runtime = Jvm(child)
        runtime._is_fork = True
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if self._notices.take(mapping):
            return
        if agent_file.NAME not in mapping.path:
            super().mapped(mapping, is_binary)
        elif self._agent is None:
            if file := self.host.target.open_mapped(mapping):
                self._agent = AgentFile(self.host, file)
            self._file_is_lost = file is None

    def read(self, final: bool) -> list[CodeEvent]:
        if self._agent is None:
            return super().read(final)
        return self._notices.outdate(self._agent.read(), FILES_ENDED)

    @property
    def known_until(self) -> int:
        return self._agent.known_until if self._agent else super().known_until

    def finish(self, ran_unknown_code: bool) -> None:
        warn = self.host.builder.warn
        if self._agent is not None:
            self._notices.warn_that_names_ended(FILES_ENDED, _MARKED_SINCE)
            if Notice.JVM_UNKNOWN_VERSION in self._notices.times:
                why = notices.explanation(Notice.JVM_UNKNOWN_VERSION)
                warn(f"Interpreted Java methods have no names, {why}")
        elif self.perf_map.found:
            warn(
                "The JVM's perf map names neither interpreted nor inlined methods, and stacks need "
                f"-XX:+PreserveFramePointer. Our agent gives all three. {self._why_no_agent()}"
            )
        super().finish(ran_unknown_code and self._agent is None and not self._is_fork)

    def close(self) -> None:
        if self._agent is not None:
            self._agent.close()
        super().close()

    def advice_without_files(self) -> str:
        if self._file_is_lost:
            return unprepared.side_file_lost(self.host)
        target = self.host.target
        is_attached = isinstance(target, unprepared.LiveProcess) and not target.was_launched
        ask_for_map = (
            f"run `jcmd {target.pid} Compiler.perfmap` before recording"
            if is_attached
            else "add -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
        )
        return (
            f"Java methods have no names. {self._why_no_agent()} For the JVM's own perf map, "
            f"{ask_for_map}; its stacks need -XX:+PreserveFramePointer."
        )

    def _why_no_agent(self) -> str:
        if (notice := self._notices.first()) is not None:
            return f"Our agent stayed out, {notices.explanation(notice)}"
        if not self.host.target.live:
            return "`truestack record -- java ...` brings our agent along."
        if unprepared.has_agent(self.host):
            return "Only the JDK's own launchers, such as `java`, are given our agent."
        return unprepared.why_no_agent(self.host)

    def named_code(self, start: int, size: int, name: str) -> Code:
        return Listed(self.host.arch, name)

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        has_frame = self._agent is not None and not interrupted
        return steps.by_frame_pointer(self.host.arch, promised=has_frame)

    def bytecode_at(self, pointer: int, offset: int, loaded: dict[int, Code]) -> Sequence[Frame]:
        method = self._agent.interpreted.get(pointer) if self._agent and pointer else None
        return [Frame(method.function, tier=INTERPRETER)] if method else ()
