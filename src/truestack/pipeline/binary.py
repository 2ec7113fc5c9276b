"""An executable or a shared library, as code to name and to unwind."""

import mmap
from collections.abc import Sequence
from functools import cached_property, lru_cache

from truestack.arch import Architecture
from truestack.cache.memo import Memo
from truestack.formats.elf import ElfFile
from truestack.model.code import Code, Step
from truestack.model.events import Mapped
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.rules import Rule
from truestack.model.thread_entries import thread_entry
from truestack.pipeline.musl import Musl, recognise_musl
from truestack.runtimes.catalog import classify, forget_classified, recognise
from truestack.runtimes.runtime import RuntimeBinary
from truestack.symbols.native import NativeSymbols, Symbol, unknown_frame
from truestack.unwind import steps
from truestack.unwind.bare_code import BareCode
from truestack.unwind.frame_flow import FlowRules, entry_state
from truestack.unwind.rule_table import RuleTable, debug_frame_table, eh_frame_table
from truestack.unwind.walk import Location

# The dynamic loader's entry has neither CFI nor a size.
_ENTRY_CODE_BYTES = 0x80
_LARGEST_FOLLOWED_FUNCTION = 1 << 16


class MissingBinary(Code):
    """A file that is gone, or is not the one that ran."""

    def __init__(self, arch: Architecture, path: str) -> None:
        self._arch, self.path = arch, path

    def frames(self, offset: int) -> Sequence[Frame]:
        return [unknown_frame(self.path, offset)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_frame_pointer(self._arch, promised=False)


class Binary(Code):
    """Offsets are in the file; the tables and symbols go by ELF address."""

    def __init__(self, arch: Architecture, elf: ElfFile, path: str, root: str) -> None:
        self.elf = elf
        self._arch, self._path = arch, path
        self._was_read = True
        # By offset, `is_return` and `in_chain`. All the processes that map it share these.
        self.locations: dict[tuple[int, bool, bool], Location] = {}
        self._runtimes: dict[str, RuntimeBinary | None] = {}
        self._symbols = NativeSymbols(elf, path, root)
        self._trampoline, self._second_instruction, self._signal_step = steps.signal_returns(arch)
        name = self._symbols.identity and f"{self._symbols.identity}.frames"
        self._frames: Memo[list[Frame]] = Memo(name, list[Frame], _are_sure)
        # An address is named soon after it is walked.
        self._cfi = lru_cache(maxsize=4096)(self._find_rule)
        self._flow = lru_cache(maxsize=1024)(self._follow)
        self._bare = BareCode(arch, elf)

    def frames(self, offset: int) -> Sequence[Frame]:
        if (address := self._address_of(offset)) is None:
            return [unknown_frame(self._path, offset)]
        # A handler "returns" to the trampoline's first byte, so the byte before is not a call.
        rule = self._cfi(address)
        address += (rule is None or rule.signal_frame) and self._is_signal_return(address + 1)
        return self._frames.recall(self._symbols.place(address), self._name, address)

    def step(self, offset: int, interrupted: bool) -> Step:
        if (address := self._address_of(offset)) is None:
            return steps.by_frame_pointer(self._arch, promised=False)
        rule = self._cfi(address)
        if rule is not None and not rule.signal_frame:
            return steps.by_cfi(rule)
        starts = (address, address - self._second_instruction) if interrupted else (address + 1,)
        if any(map(self._is_signal_return, starts)):
            return self._signal_step
        return steps.by_cfi(rule) if rule else self._without_cfi(address, offset, interrupted)

    def ends_chain(self, offset: int) -> bool:
        """Whether a frame-pointer chain that comes here is whole. Only the name can tell."""
        entry = thread_entry(self.frames(offset)[-1].function)
        return entry is not None and entry.ends_chain

    def runtime(self, mapping: Mapped) -> RuntimeBinary | None:
        if mapping.path not in self._runtimes:
            self._runtimes[mapping.path] = recognise(mapping, self.elf)
        return self._runtimes[mapping.path]

    def forget(self) -> None:
        """Frees what was worked out for each address, all of which can be found again."""
        self.locations.clear()
        self._frames.forget()
        self._symbols.forget()
        forget_classified()

    def release_pages(self) -> None:
        """The kernel maps megabytes around each byte that is read, and counts them as ours."""
        was_read, self._was_read = self._was_read, False
        for elf in (self.elf, self._symbols.debug_elf) if was_read else ():
            if elf and isinstance(mapping := elf.data.obj, mmap.mmap):
                mapping.madvise(mmap.MADV_DONTNEED)

    def _address_of(self, offset: int) -> int | None:
        self._was_read = True
        return self.elf.address_of(offset)

    def _name(self, address: int) -> list[Frame]:
        frames = classify(self._inner_of_musl(address) or self._symbols.frames(address))
        if self._symbols.has_unread_dwarf:
            self._frames.stop_saving()
        return frames

    def _inner_of_musl(self, address: int) -> list[Frame] | None:
        if not self._musl or self._symbols.symbol(address):
            return None
        if (function := self._musl.function(address)) is None:
            return None
        frame = unknown_frame(self._path, function.start)
        name = self._musl.name(function) or frame.function.name
        return [Frame(Function(name, Kind.NATIVE, Owner.NATIVE, self._path, module=self._path))]

    def _find_rule(self, address: int) -> Rule | None:
        if self._eh_frame and (rule := self._eh_frame.rule_at(address)):
            return rule
        return next(filter(None, (table.rule_at(address) for table in self._debug_frames)), None)

    def _without_cfi(self, address: int, offset: int, interrupted: bool) -> Step:
        if self.elf.entry and 0 <= address - self.elf.entry < _ENTRY_CODE_BYTES:
            symbol = self._symbols.symbol(address)
            if symbol is None or "start" in symbol.name:
                return steps.AT_ROOT
        if self._musl and address in self._musl.thread_root:
            return steps.AT_ROOT
        if (symbol := self._symbols.symbol(address)) is None:
            found = self._musl.function(address) if self._musl else None
            if found is None or not found.is_entered:
                proved = self._bare.state_at(offset, interrupted)
                return steps.by_flow(self._arch, proved, promised=False)
            symbol = Symbol("", found.start, found.size)
        if symbol.name.endswith("@plt"):
            return steps.by_flow(self._arch, entry_state(self._arch), promised=False)
        if symbol.size > _LARGEST_FOLLOWED_FUNCTION:
            return steps.by_frame_pointer(self._arch, promised=False)
        state = self._flow(symbol.start, symbol.size).state_at(address - symbol.start)
        return steps.by_flow(self._arch, state, promised=False)

    def _follow(self, start: int, size: int) -> FlowRules:
        return FlowRules(self._arch, self.elf.read(start, size), keeps_frame_pointer=False)

    def _is_signal_return(self, address: int) -> bool:
        return self.elf.read(address, len(self._trampoline)) == self._trampoline

    @cached_property
    def _musl(self) -> Musl | None:
        return recognise_musl(self._arch, self.elf, self._symbols)

    @cached_property
    def _eh_frame(self) -> RuleTable | None:
        return eh_frame_table(self._arch, self.elf)

    @cached_property
    def _debug_frames(self) -> list[RuleTable]:
        files = filter(None, (self.elf, self._symbols.debug_elf))
        return [table for elf in files if (table := debug_frame_table(self._arch, elf))]


def _are_sure(frames: list[Frame]) -> bool:
    """The cache would keep a doubt's words, and lose its code."""
    return not any(frame.unsure for frame in frames)
