"""One program in one process, from its fork or exec to its exit or next exec."""

from truestack.model.builder import ProfileBuilder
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
from truestack.runtimes.process_sources import ProcessSources
from truestack.runtimes.target import Host


class FollowedProcess:
    """Its files are followed from the moment of reading, which runs ahead of its address space."""

    def __init__(
        self,
        host: Host,
        builder: ProfileBuilder,
        index: int,
        binaries: Binaries,
        maker: SiteMaker,
        amendments: Amendments,
        parent: "FollowedProcess | None",
    ) -> None:
        self.host = host
        self.parent = parent
        self.index, self._builder = index, builder
        self.sources: ProcessSources = ProcessSources(host, parent.sources if parent else None)
        self.space = AddressSpace(self.sources, index, maker, amendments)
        self.remapped_text = RemappedText(host.target, binaries)
        self.running_threads = {host.target.pid}
        self.thread_names: dict[int, str | None] = {}
        self.threads: dict[int, int] = {}
        self._is_binary: dict[Mapped, bool] = {}

    def mapped(self, mapping: Mapped, code: Code | None) -> None:
        self.host.mappings.append(mapping)
        if known := catalog.recognise(mapping, code.elf if isinstance(code, Binary) else None):
            self.sources.recognised(known, self._is_binary)
        self._is_binary[mapping] = code is not None
        self.sources.mapped(mapping, code is not None)

    def name_thread(self, tid: int, name: str | None) -> None:
        self.thread_names[tid] = name
        if tid in self.threads:
            self._builder.threads[self.threads[tid]] = Thread(self.index, tid, name)

    def thread(self, tid: int) -> int:
        """Its index in the profile, which lists only threads that were sampled."""
        if tid not in self.threads:
            name = self.thread_names.get(tid)
            self.threads[tid] = self._builder.add_thread(Thread(self.index, tid, name))
        return self.threads[tid]

    def read_mapped(self, address: int, size: int) -> bytes | None:
        mapping = self.space.code.mapping_at(address)
        if mapping is None or not isinstance(mapping.code, Binary):
            return None
        offset = address - mapping.base
        return bytes(mapping.code.elf.data[offset : offset + size])

    def finish(self) -> None:
        if self.threads:
            self.sources.report(self.space.has_unnamed_code)
        self.sources.close()
        self._builder.add_reports(self.host.reports, self.index)
        self.host.target.close()
        self.space.close(self.parent.space if self.parent else None)
