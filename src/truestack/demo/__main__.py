"""Runs the example JIT. Read language, compiler, one assembler and runtime, in that order."""

import argparse
import signal
import sys
import time

from truestack.demo.language import example, parse
from truestack.demo.runtime import Runtime
from truestack.emit import JitDump
from truestack.errors import TruestackError

_SIZE = 18
# The second is no power of two, so half way through a guard fails.
_BUCKET_COUNTS = (1024, 1000)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m truestack.demo",
        description="A small JIT that writes a jitdump to $JITDUMPDIR or the current folder.",
    )
    parser.add_argument("--seconds", type=float, default=2.0, help="CPU time to use (default: 2)")
    parser.add_argument(
        "--no-unwinding", action="store_true", help="leave the unwinding records out of the dump"
    )
    options = parser.parse_args()
    # An exception could not pass through the compiled code's call back into Python.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with JitDump(unwinding=not options.no_unwinding) as dump:
            runtime = Runtime(parse(example()), dump)
            for buckets in _BUCKET_COUNTS:
                _run_for(options.seconds / len(_BUCKET_COUNTS), runtime, buckets)
            print(f"{runtime.deopt_count} deopts; wrote {dump.path}")
    except TruestackError as error:
        sys.exit(f"truestack.demo: {error}")


def _run_for(seconds: float, runtime: Runtime, buckets: int) -> None:
    deadline = time.process_time() + seconds
    result = runtime.call("workload", _SIZE, buckets)
    while time.process_time() < deadline:
        runtime.call("workload", _SIZE, buckets)
    print(f"workload({_SIZE}, {buckets}) = {result}")


if __name__ == "__main__":
    main()
