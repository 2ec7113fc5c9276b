from collections.abc import Iterable, Mapping, Sequence
from mmap import mmap

from truestack.capture.waits.changes import Switches
from truestack.model.events import StackExtent, StackRead

class RingDrain(Switches):
    """Moves records from rings, each a descriptor and its mapping, to a buffer of `limit` bytes.

    Samples must hold ip, tid, time, `further_words` words, a call chain, registers and a stack.
    With two further words, the id and the period, samples are merged as the buffer fills up.
    """

    reader_was_hurried: bool
    # Set it before `run`, if a watcher will collect them.
    keeps_changes: bool
    # How many samples have added their period to another's, and were left out.
    @property
    def merged(self) -> int: ...
    def __init__(
        self,
        rings: Sequence[tuple[int, mmap]],
        stop_fd: int,
        further_words: int,
        register_count: int,
        limit: int,
    ) -> None: ...
    def read_deep_stacks(self, event_fds: Iterable[int], sp_index: int) -> None:
        """After a sample whose copy may be cut, the rest of that stack will be read at once.

        Call it before `run`. `sp_index` is the place of sp among a sample's registers.
        """

    # Those that go with the last `take`.
    @property
    def stack_reads(self) -> list[StackRead]: ...
    # A process that we were not allowed to read, or 0.
    @property
    def refused_pid(self) -> int: ...
    def learn_extents(self, extents: Mapping[int, StackExtent]) -> None: ...
    def run(self, reader: int, urgent_nice: int) -> None:
        """Drains whenever a ring fills up, until `stop_fd` can be read.

        If the thread `reader` falls far behind, it gets that priority, where this is permitted.
        """

    def take(self) -> tuple[memoryview, int]:
        """Every record so far, and the number of samples for which there was no room.

        Call it from the thread that ends `run`.
        """

    def close(self) -> None:
        """Lets go of the mappings. `run` must have returned."""
