"""The list of one process's code sources, and the runtimes that supply them."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import BinaryIO

from truestack.formats import jitdump
from truestack.model.code import Code, CodeEvent
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.frames import Frame
from truestack.runtimes import catalog, source_reasons
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.cpython.functions import Functions
from truestack.runtimes.jit_code import MappedCode
from truestack.runtimes.jitdump import JITDUMP, Dumped, JitdumpFollower
from truestack.runtimes.perf_map import PerfMapFollower
from truestack.runtimes.runtime import JITDUMP_PATH, Coverage, Runtime, RuntimeBinary
from truestack.runtimes.target import Host

_MOST_READ_EARLY = 16 << 20
# The runtimes that are asked, in turn, what the code of some name is.
_RuntimesFor = Callable[[str], list[Runtime]]
# A path, and the inode of a file in memory.
_DumpKey = tuple[str, int | None]
_MOST_UNDECIDED = 4
_IS_FILE = re.compile(r"/(?!/anon|dev/zero|SYSV|anon_hugepage)")


class Jitdumps(CodeSource):
    """All of a process's dumps are one source, since one may carry on from another."""

    name = JITDUMP

    def __init__(self, host: Host, runtimes_for: _RuntimesFor) -> None:
        self.followers: dict[_DumpKey, JitdumpFollower] = {}
        self._host, self._runtimes_for = host, runtimes_for
        # Mapped files that were still empty. A JIT may write its header only after the mapping.
        self._undecided: deque[Mapped] = deque(maxlen=_MOST_UNDECIDED)

    @property
    def known_until(self) -> int:
        """A file that is still empty may be a dump that is all in its writer's buffer."""
        times = [dump.known_until for dump in self.followers.values()]
        return min([*times, *(mapping.time for mapping in self._undecided), END_OF_TIME])

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        # Only its name tells of a dump that is missing, or has yet to get its header.
        if not (JITDUMP_PATH.search(mapping.path) or self._starts_as_dump(mapping, is_binary)):
            return False
        # A file in memory may have a successor of the same name.
        key = mapping.original_path, mapping.inode if mapping.path.startswith("/memfd:") else None
        if key not in self.followers and (
            follower := JitdumpFollower.open(self._host, mapping, partial(self._code, key))
        ):
            self.followers[key] = follower
        return True

    def read(self, final: bool) -> list[CodeEvent]:
        for _ in range(len(self._undecided)):
            self.mapped(self._undecided.popleft(), is_binary=False)
        return [event for dump in self.followers.values() for event in dump.read(final)]

    def open_perf_map_beside(self) -> BinaryIO | None:
        latest = next(reversed(self.followers.values()), None)
        return latest.open_perf_map_beside() if latest else None

    def close(self) -> None:
        for dump in self.followers.values():
            dump.close()

    def _starts_as_dump(self, mapping: Mapped, is_binary: bool) -> bool:
        target = self._host.target
        # An import takes any file that is not ELF for a binary that has been replaced.
        is_elf = is_binary and (target.live or mapping.build_id is not None)
        if is_elf or mapping.file_offset or not _IS_FILE.match(mapping.path):
            return False
        if (file := target.open_mapped(mapping)) is None:
            return False
        with file:
            head = file.read(len(jitdump.MAGIC))
        if not head and target.live:
            self._undecided.append(mapping)
        return head == jitdump.MAGIC

    def _code(self, key: _DumpKey, dumped: Dumped) -> Code:
        for runtime in self._runtimes_for(dumped.load.name):
            if code := runtime.dumped_code(dumped):
                if runtime.longest_dump_lag_ns is not None:
                    self.followers[key].longest_lag_ns = runtime.longest_dump_lag_ns
                return code
        raise AssertionError("the last runtime takes any code")


class PerfMap(CodeSource):
    name = "perf map"

    def __init__(
        self, host: Host, runtimes: list[Runtime], runtimes_for: _RuntimesFor, jitdumps: Jitdumps
    ) -> None:
        self.follower = PerfMapFollower(host, self._code, jitdumps.open_perf_map_beside)
        # Until then, nobody looks for the file.
        self.runs_jit_code = False
        # The runtimes that have taken a line as theirs.
        self.has_named_for: set[Runtime] = set()
        self._runtimes, self._runtimes_for, self._jitdumps = runtimes, runtimes_for, jitdumps
        self._early_reading_budget = _MOST_READ_EARLY

    @property
    def is_fallback(self) -> bool:
        """A dump has times and instructions, but the map may have code that it lacks."""
        return bool(self._jitdumps.followers)

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        self.runs_jit_code |= not is_binary
        return False

    def read(self, final: bool) -> list[CodeEvent]:
        events = self.follower.read(final) if self.runs_jit_code else []
        return list(map(self._runtimes[0].from_perf_map, events))

    def close(self) -> None:
        self.follower.close()

    def _code(self, start: int, size: int, name: str) -> Code:
        for runtime in self._runtimes_for(name):
            if code := runtime.named_code(start, size, name):
                self.has_named_for.add(runtime)
                break
        else:
            raise AssertionError("the last runtime takes any name")
        # Samples wait for the dump, and the process may be gone when they are walked.
        if self.is_fallback and isinstance(code, MappedCode) and size <= self._early_reading_budget:
            self._early_reading_budget -= code.read_now()
        return code


class ProcessSources:
    """`runtimes` are the main one if any is known, then its guests, then the one for any JIT.

    Sources are in the same order, and end with the jitdumps and the perf map.
    """

    def __init__(self, host: Host, parent: "ProcessSources | None") -> None:
        self._host = host
        # A fork's main runtime is only inherited, and gives way in case news of an exec was lost.
        self._has_recognised = False
        self._guests: set[RuntimeBinary] = set(parent._guests) if parent else set()
        self._begin([each.forked(host) for each in parent.runtimes] if parent else [Runtime(host)])
        self._perf_map.runs_jit_code = parent is not None and parent._perf_map.runs_jit_code

    def __iter__(self) -> Iterator[CodeSource]:
        yield from self._own
        if not self.runtimes[0].supersedes_shared_files:
            yield self._perf_map
            yield self._jitdumps

    @property
    def known_until(self) -> int:
        return min(source.known_until for source in self)

    def recognised(self, binary: RuntimeBinary, earlier: Mapping[Mapped, bool]) -> None:
        """Call before `mapped`. `earlier` says of each mapping so far whether it is a binary."""
        if binary.is_guest and binary not in self._guests:
            self._guests.add(binary)
            self.runtimes.insert(-1, guest := binary.attach(self._host))
            self._own += (offered_to := list(guest.sources()))
        elif binary.is_guest:
            return
        elif self._has_recognised:
            self.runtimes[0].shown_by(binary)
            return
        else:
            self._has_recognised = True
            self.close()
            guests = [each.attach(self._host) for each in self._guests]
            self._begin([binary.attach(self._host), *guests, Runtime(self._host)])
            self.runtimes[0].shown_by(binary)
            offered_to = self._all
        for mapping, is_binary in earlier.items():
            _offer(offered_to, mapping, is_binary)

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        _offer(self._all, mapping, is_binary)

    def thread_named(self, name: str, time: int) -> None:
        for source in self._own:
            source.thread_named(name, time)

    def described_frame(self, description: bytes) -> Frame:
        """A sampler reads Python's frames also in a process whose main runtime is another."""
        return self._python_functions.described(description)

    def report(self, ran_unknown_code: bool) -> None:
        dumps, has_map = self._jitdumps.followers.values(), self._perf_map.follower.found
        coverage = Coverage(ran_unknown_code, has_map, bool(dumps))
        for runtime in self.runtimes:
            runtime.report(coverage)
        if not ran_unknown_code:
            return
        users = self._perf_map.has_named_for
        for runtime in self.runtimes:
            # A map that holds only the names of earlier runtimes is of no use to this one.
            has_map = coverage.has_perf_map and (not users or runtime in users)
            if runtime.explain_unknown_code(coverage._replace(has_perf_map=has_map)):
                return
        if dumps and not has_map and all(dump.is_empty for dump in dumps):
            self._host.reports.warn(source_reasons.JITDUMP_EMPTY)
        elif not dumps and not has_map:
            self._host.reports.warn(source_reasons.NO_FILES)

    def close(self) -> None:
        for source in self._all:
            source.close()

    @cached_property
    def _python_functions(self) -> Functions:
        return Functions(self._host.target)

    @property
    def _all(self) -> list[CodeSource]:
        return [*self._own, self._jitdumps, self._perf_map]

    def _begin(self, runtimes: list[Runtime]) -> None:
        self.runtimes = runtimes
        self._own = [source for runtime in runtimes for source in runtime.sources()]
        self._jitdumps = Jitdumps(self._host, self._runtimes_for)
        self._perf_map = PerfMap(self._host, runtimes, self._runtimes_for, self._jitdumps)

    def _runtimes_for(self, name: str) -> list[Runtime]:
        """The name may show a guest that no file did."""
        if guest := catalog.recognise_name(name):
            self.recognised(guest, {})
        return self.runtimes


def _offer(sources: Iterable[CodeSource], mapping: Mapped, is_binary: bool) -> None:
    for source in sources:
        if source.mapped(mapping, is_binary):
            return
