"""An emulated AArch64 machine without a network, which runs shell scripts in a shared folder.

Its clock counts instructions. So a program gets as far in a second however slow the host is, and a
timer interrupts it at any instruction, where otherwise QEMU would wait for the next branch.
"""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

QEMU = "qemu-system-aarch64"
# Pointer authentication with a cheap hash. Emulated SVE is slow, and libc would copy with it.
_CPU = "max,pauth-impdef=on,sve=off,sme=off"
# Two nanoseconds for each instruction.
_CLOCK = "shift=1"
_MEGABYTES = 3072
_PATIENCE_S = 540


class GuestError(Exception):
    pass


class Guest:
    def __init__(self, qemu: subprocess.Popen[bytes], shared: Path) -> None:
        self._qemu, self._shared = qemu, shared

    def new_folder(self) -> Path:
        """It has the same path in the guest."""
        return Path(tempfile.mkdtemp(dir=self._shared))

    def run(self, folder: Path, script: str) -> str:
        """In that folder, under `sh -e`. Returns what it printed."""
        status, output = folder / "status", folder / "output"
        status.unlink(missing_ok=True)
        (folder / "script").write_text(script)
        self._qemu.stdin.write(f"{folder}\n".encode())
        deadline = time.monotonic() + _PATIENCE_S
        while not status.exists():
            if self._qemu.poll() is not None or time.monotonic() > deadline:
                self._qemu.kill()
                said = (x.read_text() for x in (self._shared / "console", output) if x.exists())
                raise GuestError(f"the guest did not finish:\n{script}\n{''.join(said)[-4000:]}")
            time.sleep(0.1)
        if code := int(status.read_text()):
            raise GuestError(f"exit status {code}:\n{script}\n{output.read_text()}")
        return output.read_text()


@contextlib.contextmanager
def booted(system: Path, shared: Path) -> Iterator[Guest]:
    """`system` holds `kernel`, `initrd` and `root`. `shared` must be under /tmp or /var."""
    command = [
        *(QEMU, "-machine", "virt", "-cpu", _CPU, "-icount", _CLOCK, "-m", str(_MEGABYTES)),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", system / "kernel", "-initrd", system / "initrd"),
        *("-append", f"console=ttyAMA0 quiet panic=-1 cryptomgr.notests SHARED={shared}"),
        *_sharing("root", system / "root", "readonly=on"),
        *_sharing("work", shared, "readonly=off"),
    ]
    with (
        (shared / "console").open("wb") as console,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=console, stderr=console, bufsize=0
        ) as qemu,
    ):
        try:
            _await_prompt(qemu, shared / "console")
            yield Guest(qemu, shared)
        finally:
            qemu.kill()


def _await_prompt(qemu: subprocess.Popen[bytes], console: Path) -> None:
    """The serial port drops what comes before it is opened."""
    deadline = time.monotonic() + _PATIENCE_S
    while b"ready" not in console.read_bytes().split():
        if qemu.poll() is not None or time.monotonic() > deadline:
            raise GuestError(f"the guest did not boot:\n{console.read_text(errors='replace')}")
        time.sleep(0.1)


def _sharing(tag: str, folder: Path, access: str) -> list[str]:
    return [
        *("-fsdev", f"local,id={tag},path={folder},security_model=none,{access}"),
        *("-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"),
    ]
