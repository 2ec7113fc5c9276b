from truestack.capture.waits.changes import Kind, Switches
from truestack.model.events import Waits

class Watcher:
    """Any thread may call any method."""

    def __init__(self, switches: Switches | None, own_shift: int) -> None:
        """Without `switches`, it polls the threads that it is told of.

        `own_shift` is that of our time namespace, which the kernel's records lack.
        """

    # A process that we were not allowed to read, or 0.
    @property
    def refused_pid(self) -> int: ...
    # For how long loops turned between readings so far apart that a stall could hide there.
    @property
    def blind_ns(self) -> int: ...
    def tell(self, kind: Kind, pid: int, tid: int, sp: int = 0) -> None: ...
    def run(self, stop_fd: int) -> None:
        """Until `stop_fd` can be read."""

    def halt(self) -> None:
        """All accounts end now."""

    def take(self, settles: bool) -> Waits:
        """All that is new. If it `settles`, also what each thread is doing, up to the present."""
