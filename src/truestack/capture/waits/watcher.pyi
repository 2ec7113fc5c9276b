from truestack.capture.cpython.frames import Interpreter
from truestack.capture.waits.changes import Kind, Switches
from truestack.model.events import Waits

class Watcher:
    """Any thread may call any method."""

    def __init__(self, switches: Switches | None, own_shift: int, questions: int = -1) -> None:
        """Without `switches`, it polls the threads that it is told of.

        `own_shift` is that of our time namespace, which the kernel's records lack. It writes
        to the descriptor `questions`, in four bytes, each pid that may run Python.
        """

    # A process that we were not allowed to read, or 0.
    @property
    def refused_pid(self) -> int: ...
    # For how long loops turned between readings so far apart that a stall could hide there.
    @property
    def blind_ns(self) -> int: ...
    def tell(self, kind: Kind, pid: int, tid: int, sp: int = 0) -> None: ...
    def runs_python(self, pid: int, interpreter: Interpreter) -> None:
        """Its waits get Python's frames, also those that have been copied and go on."""

    def run(self, stop_fd: int) -> None:
        """Until `stop_fd` can be read."""

    def halt(self) -> None:
        """All accounts end now."""

    def take(self, settles: bool) -> Waits:
        """All that is new. If it `settles`, also what each thread is doing, up to the present."""
