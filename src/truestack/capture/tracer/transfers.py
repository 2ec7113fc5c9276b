"""Finishes a large write or send that a stop of ours has cut short.

Without a signal handler a blocking write takes all its bytes, and programs count on that: an
unbuffered Python drops the rest. So the thread is sent back into the call for the remainder, and
is then given the result of the whole.
"""

from truestack.capture import procfs
from truestack.capture.tracer import ptrace
from truestack.capture.tracer.ptrace import Registers


class Transfers:
    def __init__(self) -> None:
        self.may_begin = True
        # For each thread in such a call, the registers that it would have returned with.
        self.unfinished: dict[int, Registers] = {}
        self._entered: set[int] = set()

    def on_stop(self, tid: int, is_syscall: bool) -> tuple[Registers | None, bool]:
        """The registers as the program knows them, and whether a short transfer may go on."""
        found = ptrace.registers(tid)
        before = self.unfinished.get(tid)
        self.forget(tid)
        if found is None or before is None:
            return found, True
        moved = found.bytes_moved if is_syscall else 0
        whole = before.having_moved(before.bytes_moved + moved)
        ptrace.set_registers(tid, whole)
        return whole, not is_syscall or moved > 0 or found.was_waiting

    def passes_entry(self, tid: int) -> bool:
        """A call stops twice. If this is its first stop, lets it go on to the second."""
        if tid in self._entered:
            return False
        self._entered.add(tid)
        ptrace.resume_until_syscall(tid)
        return True

    def resume(self, tid: int, registers: Registers | None, signal: int = 0) -> None:
        rest = registers.rest_of_transfer() if registers and self.may_begin else None
        if registers is None or rest is None or _is_handled(tid, signal):
            ptrace.resume(tid, signal)
            return
        self.unfinished[tid] = registers
        ptrace.set_registers(tid, rest)
        ptrace.resume_until_syscall(tid, signal)

    def forget(self, tid: int) -> None:
        self.unfinished.pop(tid, None)
        self._entered.discard(tid)


def _is_handled(tid: int, signal: int) -> bool:
    return signal > 0 and procfs.has_signal(tid, "SigCgt", signal)
