"""What a capture needs of a sampler."""

from typing import Protocol

from truestack.capture.launch import HeldChild, Program
from truestack.capture.waits.watch import Watch
from truestack.model.events import Batch
from truestack.model.reasons import Reason


class Sampler(Protocol):
    """Making one, `launch` and `attach` raise SamplerError where the kernel refuses."""

    name: str
    rate_hz: int
    notes: list[Reason]
    warnings: list[Reason]
    # If it was asked to watch waits, once it has begun.
    watch: Watch | None

    def launch(self, program: Program) -> HeldChild:
        """Forks the program, to be sampled from its exec."""

    def attach(self, pid: int, time_ns: int) -> None:
        """Samples a running process and its descendants. Their past is reported at that time."""

    def take(self, *, promptly: bool = False) -> Batch:
        """All that is new, without waiting. `promptly` allows less time for late records."""

    def halt(self) -> None:
        """Stops sampling. The next batch is the last. May be called from any thread."""

    @property
    def cpu_ns(self) -> int:
        """Known once the last batch is taken."""

    def close(self) -> None: ...
