from truestack.capture.cpython.layouts import Layout

class Interpreter:
    """Where a process has CPython. It holds for its forks too."""

    def __init__(self, layout: Layout, runtime: int, is_nested: bool) -> None:
        """`runtime` is the address of _PyRuntime. `is_nested` means in an inner pid namespace."""

    def tie(self, task: int, address: int) -> bool:
        """It holds only while this word of its code stays. False if that cannot be read."""

class FrameReader:
    """For one thread of ours.

    Nothing that a reading has found is trusted by the next, so a code object that was freed cannot
    lend its name to another at the same address.
    """

    def read(self, interpreter: Interpreter, pid: int, tid: int, sp: int) -> bytes:
        """The frames of a thread that stands still, as model/described.pxd lays them out.

        Empty if it runs no Python. `descriptions.py` reads each frame's description.
        """
