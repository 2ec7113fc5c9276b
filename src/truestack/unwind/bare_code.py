"""Frames in a binary that has neither CFI nor symbols, such as Chromium or Deno's own build."""

from functools import cached_property, lru_cache

from truestack.arch import X86_64, Architecture
from truestack.formats.elf import ElfFile
from truestack.unwind.flow.analyser import state_ahead
from truestack.unwind.frame_flow import FlowRules, FrameState

# `push rbp; mov rbp, rsp`
_PROLOGUE = bytes.fromhex("554889e5")
_SEARCHED_BYTES = 1 << 10, 1 << 16
_PROBES, _PROBE_BYTES = 32, 1 << 13


class BareCode:
    """Nothing says where its functions start, so a frame is proved from the code around it.

    Nor does anything mark a call that never returns, after which a path runs on into other code.
    A prologue gives that away, so nothing is proved unless the functions have one as a rule.
    """

    def __init__(self, arch: Architecture, elf: ElfFile) -> None:
        self._arch, self._elf = arch, elf
        self._flow = lru_cache(maxsize=256)(self._follow)

    def state_at(self, offset: int, interrupted: bool) -> FrameState | None:
        """`offset` is in the file. Unless `interrupted`, it is of a return address minus 1."""
        if not self._has_prologues:
            return None
        if interrupted:
            return state_ahead(self._arch, self._elf.data, offset, after_call=False)
        ahead = state_ahead(self._arch, self._elf.data, offset + 1, after_call=True)
        return ahead or self._state_since_prologue(offset)

    @cached_property
    def _has_prologues(self) -> bool:
        segments = [each for each in self._elf.loads if each.executable]
        if self._arch is not X86_64 or not segments:
            return False
        text = max(segments, key=lambda each: each.file_size)
        starts = (text.offset + text.file_size * n // _PROBES for n in range(_PROBES))
        found = sum(_PROLOGUE in self._read(start, _PROBE_BYTES) for start in starts)
        return 3 * found > 2 * _PROBES

    def _state_since_prologue(self, call: int) -> FrameState | None:
        """For a call from which no return can be reached, as in an event loop."""
        for distance in _SEARCHED_BYTES:
            first = max(call - distance, 0)
            if (found := self._read(first, call - first).rfind(_PROLOGUE)) >= 0:
                state = self._flow(first + found).state_at(call - first - found)
                is_proved = state and state.exact and not (state.inferred or state.lost)
                return state if is_proved else None
        return None

    def _follow(self, start: int) -> FlowRules:
        code = self._read(start, _SEARCHED_BYTES[-1])
        end = code.find(_PROLOGUE, 1)
        return FlowRules(self._arch, code[:end] if end > 0 else code, keeps_frame_pointer=False)

    def _read(self, offset: int, size: int) -> bytes:
        return bytes(self._elf.data[offset : offset + size])
