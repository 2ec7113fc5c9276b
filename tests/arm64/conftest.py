import gzip
import platform

import pytest

from tests.arm64.guest import QEMU, booted
from tests.arm64.system import system
from tests.support import machine
from tests.support.dist import built


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """It runs the archive that `make dist` has built, and so not the source tree."""
    if platform.machine() != "x86_64":
        pytest.skip("emulation is only for testing from x86-64")
    for name in (QEMU, "cpio", "apt-get", "npm"):
        machine.program(name)
    archive = built("truestack-[0-9]*-linux-arm64.tar.gz")
    with booted(system(), tmp_path_factory.mktemp("shared")) as running:
        folder = running.new_folder()
        (folder / "release.tar").write_bytes(gzip.decompress(archive.read_bytes()))
        # Into its memory, since its clock follows the host's while it waits for a shared file.
        running.run(folder, "tar xf release.tar -C /opt; rm release.tar; cat /bin/node* >/dev/null")
        yield running
