import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import machine, sandbox
from tests.support.unharmed import Stage


@pytest.fixture
def stage():
    """In a folder that another user can enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Stage(Path(folder))


@pytest.fixture
def small_disk(stage):
    """Makes the temporary folder a disk of 16 MB."""
    script = f'mount -t tmpfs -o size=16m none {stage.temporary} && "$@"'
    stage.prefix = [*sandbox.own_namespaces(), "sh", "-c", script, "sh"]


@pytest.fixture
def as_root():
    if os.geteuid() or not machine.succeeds("setpriv", "--reuid=1", "true"):
        pytest.skip("the user cannot be changed here")


@pytest.fixture
def build(stage):
    """Compiles C, from a file or a text, into a program of that name."""

    def build(name, source, *options, compiler="cc"):
        program = stage.folder / "built" / name
        program.parent.mkdir(exist_ok=True)
        text = source.read_text() if isinstance(source, Path) else source
        command = [machine.program(compiler), "-o", program, "-x", "c", "-", *options]
        subprocess.run(command, input=text, text=True, check=True)
        return program

    return build


@pytest.fixture
def java_class(stage):
    source = Path(__file__).with_name("programs") / "Hostile.java"
    classes, jar = stage.folder / "classes", stage.folder / "hostile.jar"
    subprocess.run([machine.program("javac"), "--release", "11", "-d", classes, source], check=True)
    Path(shutil.make_archive(jar, "zip", classes)).rename(jar)
    return ["-XX:-UsePerfData", "-cp", jar, "Hostile"]
