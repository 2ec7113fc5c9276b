import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import machine

YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


@pytest.fixture(params=["perf", "ptrace"])
def sampler(request):
    machine.require_sampler(request.param)
    return request.param


@pytest.fixture(scope="session")
def subject():
    """programs/subject.c, built where any user can run it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        source, program = Path(__file__).parent / "programs/subject.c", f"{folder}/subject"
        flags = ["-O2", "-pthread", "-Wl,--build-id"]
        subprocess.run([machine.program("cc"), *flags, source, "-o", program, "-ldl"], check=True)
        yield program


@pytest.fixture
def open_folder():
    """A folder that any user can write to."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def may_attach(request):
    uses_ptrace = "sampler" in request.fixturenames and request.getfixturevalue("sampler") != "perf"
    if uses_ptrace and os.geteuid() and YAMA_SCOPE.exists() and int(YAMA_SCOPE.read_text()):
        pytest.skip("Yama lets ptrace attach to descendants only")
