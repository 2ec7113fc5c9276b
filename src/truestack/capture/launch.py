"""Starts a command as a shell would, holding it before its first instruction."""

import errno
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from signal import SIGKILL
from typing import NamedTuple

from truestack.capture import procfs
from truestack.capture.spawn import fork_held
from truestack.errors import LaunchError

NOT_EXECUTABLE, NOT_FOUND = 126, 127

_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")


def original_environment() -> dict[str, str]:
    """`os.environ`, without the LC_CTYPE that Python sets when it starts in the C locale."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in _COERCED_LOCALES:
        del environment["LC_CTYPE"]
        for entry in os.fsdecode(procfs.read("/proc/self/environ")).split("\0"):
            if entry.startswith("LC_CTYPE="):
                environment["LC_CTYPE"] = entry.partition("=")[2]
    return environment


class Program(NamedTuple):
    path: str
    arguments: Sequence[str]
    environment: Mapping[str, str]


def find_program(command: Sequence[str], environment: Mapping[str, str]) -> Program:
    if not command:
        raise LaunchError("there is no command to run", NOT_FOUND)
    name = command[0]
    if "/" in name:
        candidates = [name] if os.path.exists(name) else []
    else:
        paths = (os.path.join(folder or ".", name) for folder in os.get_exec_path(environment))
        candidates = list(filter(os.path.isfile, paths))
    if not candidates:
        missing = "no such file" if "/" in name else "command not found"
        hint = f"; for the file in this folder, write ./{name}" if os.path.isfile(name) else ""
        raise LaunchError(f"cannot run {name!r}: {missing}{hint}", NOT_FOUND)
    if os.path.isdir(candidates[0]):
        raise LaunchError(f"cannot run {name!r}: it is a folder", NOT_EXECUTABLE)
    path = next((path for path in candidates if os.access(path, os.X_OK, effective_ids=True)), None)
    if path is None:
        raise LaunchError(
            f"cannot run {candidates[0]!r}: permission denied, as it is not executable; "
            "use chmod +x, or name its interpreter first",
            NOT_EXECUTABLE,
        )
    head = _first_line(path)
    if head is not None and not head.startswith(b"#!") and b"\0" not in head:
        return Program("/bin/sh", ["sh", "--", path, *command[1:]], environment)
    return Program(path, command, environment)


def _first_line(path: str) -> bytes | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.readline(256)
    return None


class HeldChild:
    """A child process that runs the program on `release`. Samplers fasten on to it before that."""

    def __init__(self, program: Program, tracer: int = 0) -> None:
        self._path = program.path
        arguments = list(map(os.fsencode, program.arguments))
        variables = [os.fsencode(f"{key}={value}") for key, value in program.environment.items()]
        if any(b"\0" in text for text in (*arguments, *variables)):
            raise LaunchError("an argument or variable holds a NUL character", NOT_EXECUTABLE)
        gate = os.pipe()
        failure, child_failure = os.pipe()
        self._gate = os.fdopen(gate[1], "wb", buffering=0)
        self._failure = os.fdopen(failure, "rb", buffering=0)
        try:
            path = os.fsencode(program.path)
            self.pid = fork_held(path, arguments, variables, gate, child_failure, tracer)
        except OSError as error:
            self._close()
            raise self._error(error.errno or 0) from error
        finally:
            os.close(gate[0])
            os.close(child_failure)
        self._failure.read(1)

    def release(self) -> None:
        """Returns once the program runs. After a LaunchError, the child is to be abandoned."""
        with suppress(BrokenPipeError):  # a signal ended it, which its status will tell
            self._gate.write(b"\1")
        code = self._failure.read(4)
        self._close()
        if code:
            raise self._error(int.from_bytes(code, sys.byteorder))

    def abandon(self) -> None:
        """Only for a child that is not running the program."""
        self._close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, SIGKILL)
            os.waitpid(self.pid, 0)

    def _close(self) -> None:
        self._gate.close()
        self._failure.close()

    def _error(self, code: int) -> LaunchError:
        cause = os.strerror(code).lower()
        head = _first_line(self._path) or b""
        if code == errno.ENOEXEC:
            cause = "it is not a program for this machine (exec format error)"
        elif code == errno.ENOENT and head.startswith(b"#!") and head.endswith(b"\r\n"):
            cause = "its #! line ends in a carriage return; save it with Unix line endings"
        elif code == errno.ENOENT and head.startswith(b"#!"):
            cause = f"its interpreter {os.fsdecode(head[2:].strip())!r} is not found"
        elif code == errno.ENOENT:
            cause = "the dynamic loader that it names is not found"
        status = NOT_FOUND if code == errno.ENOENT else NOT_EXECUTABLE
        return LaunchError(f"cannot run {self._path!r}: {cause}", status)
