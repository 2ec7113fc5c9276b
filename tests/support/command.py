"""Runs the command line as a user would."""

import subprocess
import sys

TRUESTACK = (sys.executable, "-m", "truestack")


def truestack(*arguments, status=0, **options):
    """Runs one command and checks its exit status, unless that is None."""
    result = subprocess.run(
        [*TRUESTACK, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert status is None or result.returncode == status, result.stderr
    return result
