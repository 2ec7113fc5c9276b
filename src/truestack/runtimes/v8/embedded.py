"""A V8 that no binary gives away, and that is known by the names in its jitdump or perf map."""

from truestack.model.code import BytecodePlace, Code, CodeEvent
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.runtime import Runtime, RuntimeBinary
from truestack.runtimes.target import Host
from truestack.runtimes.v8 import labels
from truestack.runtimes.v8.bytecode import BytecodeFinder
from truestack.runtimes.v8.code import MachineCode, ProcessContext
from truestack.runtimes.v8.overwriting import original_instructions


class EmbeddedV8(Runtime):
    """A guest, so that it shares those files with whatever else the process runs."""

    name = "embedded v8"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._context = ProcessContext(host.arch, host.reports, self._from_memory, set())
        self._bytecode = BytecodeFinder()

    def dumped_code(self, dumped: Dumped) -> Code | None:
        load = dumped.load
        if code := self.named_code(load.address, load.size, load.name):
            code.keep_instructions(load.code)
        return code

    def named_code(self, start: int, size: int, name: str) -> MachineCode | None:
        if labels.frame_of(name) is None:
            return None
        return labels.labelled_code(self._context, start, size, name)

    def from_perf_map(self, event: CodeEvent) -> CodeEvent:
        return labels.as_bytecode_if_interpreted(event)

    def bytecode_at(
        self, pointer: int, offset: int, loaded: dict[int, Code]
    ) -> BytecodePlace | None:
        return self._bytecode.find(pointer, offset, loaded)

    def _from_memory(self, code: MachineCode) -> bytes | None:
        in_binary = self.host.read_mapped(code.start, code.size)
        return in_binary or original_instructions(
            self.host.target.read_memory, code.start, code.size
        )


_GUEST = RuntimeBinary(EmbeddedV8, is_guest=True)


def inspect_name(name: str) -> RuntimeBinary | None:
    return _GUEST if labels.is_surely_v8s(name) else None
