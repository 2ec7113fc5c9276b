def fork_held(
    path: bytes,
    arguments: list[bytes],
    environment: list[bytes],
    gate_pipe: tuple[int, int],
    failure: int,
    tracer: int,
) -> int:
    """Returns the pid of a child that execs on reading a byte from the pipe, and exits at its end.

    The child writes one byte to `failure` once it is ready, then the errno if its exec fails.
    Where Yama asks for it, the child lets the process `tracer` trace it.
    """
