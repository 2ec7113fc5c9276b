"""Follows a process that runs the JVM."""

from collections.abc import Sequence

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent, Step
from truestack.model.events import Mapped
from truestack.model.frames import INTERPRETER, Frame
from truestack.runtimes.jvm import agent_file, owners
from truestack.runtimes.jvm.agent_file import AgentFile
from truestack.runtimes.jvm.code import Listed
from truestack.runtimes.launch import Launch
from truestack.runtimes.runtime import Runtime
from truestack.runtimes.target import Host
from truestack.unwind import steps

_START_WITH_US = "Start it with `truestack run -- java ...` or `truestack record -- java ...`"


class Jvm(Runtime):
    classify = staticmethod(owners.classify)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._agent: AgentFile | None = None
        self._is_fork = False

    @staticmethod
    def prepare(launch: Launch) -> None:
        """With JAVA_TOOL_OPTIONS the JVM would write to stderr, so the launcher gets arguments."""
        if agent := launch.agent("jvm_agent"):
            launch.env["TRUESTACK_JVM_AGENT"] = agent
            launch.preload("runtime_preload")

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        return owners.LIBRARY_PATH.search(mapping.original_path) is not None

    def forked(self, child: Host) -> Runtime:
        runtime = Jvm(child)
        runtime._is_fork = True
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if agent_file.NAME not in mapping.path:
            super().mapped(mapping, is_binary)
        elif self._agent is None and (file := self.host.target.open_mapped(mapping)):
            self._agent = AgentFile(self.host, file)

    def read(self, final: bool) -> list[CodeEvent]:
        return self._agent.read() if self._agent else super().read(final)

    @property
    def known_until(self) -> int:
        return self._agent.known_until if self._agent else super().known_until

    def finish(self, ran_unknown_code: bool) -> None:
        if self.perf_map.found:
            self.host.builder.warn(
                "The JVM's perf map names neither interpreted nor inlined methods, and stacks need "
                f"-XX:+PreserveFramePointer. {_START_WITH_US} to get all three."
            )
        super().finish(ran_unknown_code and self._agent is None and not self._is_fork)

    def close(self) -> None:
        if self._agent is not None:
            self._agent.close()
        super().close()

    def advice_without_files(self) -> str:
        return (
            f"Java methods have no names. {_START_WITH_US}. Or run `jcmd {self.host.target.pid} "
            "Compiler.perfmap` before recording; its stacks then need -XX:+PreserveFramePointer."
        )

    def named_code(self, start: int, size: int, name: str) -> Code:
        return Listed(self.host.arch, name)

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        has_frame = self._agent is not None and not interrupted
        return steps.by_frame_pointer(self.host.arch, promised=has_frame)

    def bytecode_at(self, pointer: int, offset: int, loaded: dict[int, Code]) -> Sequence[Frame]:
        method = self._agent.interpreted.get(pointer) if self._agent and pointer else None
        return [Frame(method.function, tier=INTERPRETER)] if method else ()
