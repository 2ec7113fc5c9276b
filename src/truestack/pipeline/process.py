"""One program in one process, from its fork or exec to its exit or next exec."""

from truestack.model.code import Code
from truestack.model.events import Mapped
from truestack.model.profile import Thread
from truestack.pipeline.address_space import AddressSpace
from truestack.pipeline.amendments import Amendments
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.binary import Binary
from truestack.pipeline.remapped_text import RemappedText
from truestack.pipeline.sites import SiteMaker
from truestack.runtimes import catalog
from truestack.runtimes.runtime import Runtime
from truestack.runtimes.target import Host


class FollowedProcess:
    """Its files are followed from the moment of reading, which runs ahead of its address space."""

    def __init__(
        self,
        host: Host,
        binaries: Binaries,
        maker: SiteMaker,
        amendments: Amendments,
        parent: "FollowedProcess | None",
    ) -> None:
        self.host = host
        self.parent = parent
        self.runtime: Runtime = parent.runtime.forked(host) if parent else Runtime(host)
        self.space = AddressSpace(self.runtime, maker, amendments)
        self.remapped_text = RemappedText(host.target, binaries)
        self.running_threads = {host.target.pid}
        self.thread_names: dict[int, str | None] = {}
        self.threads: dict[int, int] = {}
        self._recognised = False
        self._binaries: list[bool] = []

    def mapped(self, mapping: Mapped, code: Code | None) -> None:
        self.host.mappings.append(mapping)
        self._binaries.append(code is not None)
        elf = code.elf if isinstance(code, Binary) else None
        # A fork's runtime is only inherited, and gives way in case the news of an exec was lost.
        known = None if self._recognised else catalog.recognise(mapping, elf)
        if known is None or self.runtime.hosts(known):
            self.runtime.mapped(mapping, code is not None)
            return
        self._recognised = True
        self.runtime.close()
        self.runtime = self.space.runtime = known(self.host)
        for earlier, is_binary in zip(self.host.mappings, self._binaries, strict=True):
            self.runtime.mapped(earlier, is_binary)

    def name_thread(self, tid: int, name: str | None) -> None:
        self.thread_names[tid] = name
        if tid in self.threads:
            self.host.builder.threads[self.threads[tid]] = Thread(self.host.process, tid, name)

    def thread(self, tid: int) -> int:
        """Its index in the profile, which lists only threads that were sampled."""
        if tid not in self.threads:
            name = self.thread_names.get(tid)
            self.threads[tid] = self.host.builder.add_thread(Thread(self.host.process, tid, name))
        return self.threads[tid]

    def read_mapped(self, address: int, size: int) -> bytes | None:
        mapping = self.space.code.mapping_at(address)
        if mapping is None or not isinstance(mapping.code, Binary):
            return None
        offset = address - mapping.base
        return bytes(mapping.code.elf.data[offset : offset + size])

    def finish(self) -> None:
        if self.threads:
            self.runtime.finish(self.space.has_unnamed_code)
        else:
            self.runtime.close()
        self.host.target.close()
        self.space.close(self.parent.space if self.parent else None)
