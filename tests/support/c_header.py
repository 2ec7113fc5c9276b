"""Builds programs with truestack_jit.h."""

import subprocess
from pathlib import Path

from tests.support import machine
from truestack import emit

FOLDER = Path(emit.__file__).parent / "c"
HEADER, EXAMPLE = FOLDER / "truestack_jit.h", FOLDER / "example.c"
IMPLEMENTATION = ("-DTRUESTACK_JIT_IMPLEMENTATION", "-xc", HEADER)
WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def build(output, *arguments, compiler="gcc"):
    command = [machine.program(compiler), *WARNINGS, f"-I{FOLDER}", *arguments, "-o", output]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return output
