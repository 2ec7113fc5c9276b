"""Asks the stopper for copies. It is started only when a thread needs it."""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from truestack.capture.now.stopper import Reply, Request
from truestack.capture.tracer.outbox import receive, send

_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); import truestack.capture.now.stopper as m; m.main()"
)


class Stops:
    def __init__(self) -> None:
        self._requests: int | None = None
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._has_ended = threading.Event()
        self.awaited: set[int] = set()

    def ask(self, request: Request) -> None:
        if self._requests is None:
            self._requests = self._start()
        self.awaited.add(request.tid)
        with suppress(BrokenPipeError):
            send(self._requests, request)

    def replies(self) -> Iterator[Reply]:
        """Those that have come. A sandbox may answer ptrace by killing its caller."""
        has_ended = self._has_ended.is_set()
        while not self._replies.empty():
            reply = self._replies.get()
            self.awaited.discard(reply.tid)
            yield reply
        while has_ended and self.awaited:
            yield Reply(self.awaited.pop(), is_refused=True)

    def close(self) -> None:
        """Does not wait: the stopper may have to outlast a long call."""
        if self._requests is not None:
            os.close(self._requests)
            self._requests = None

    def _start(self) -> int:
        theirs, ours = os.pipe()
        try:
            stopper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, Path(__file__).parents[3]],
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        threading.Thread(target=self._listen, args=(stopper,), daemon=True).start()
        return ours

    def _listen(self, stopper: subprocess.Popen[bytes]) -> None:
        assert stopper.stdout is not None
        with stopper, suppress(EOFError):
            while True:
                self._replies.put(receive(stopper.stdout.fileno()))
        self._has_ended.set()
