"""Debian's packages for either machine, unpacked into a folder. The system's apt is left alone."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from release.workshop import CACHE, ReleaseError, run

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Package(NamedTuple):
    name: str
    version: str
    source: str


class Debian:
    """One release of Debian for one machine, from the mirrors that this system uses."""

    def __init__(self, codename: str, machine: str) -> None:
        self._state = CACHE / f"apt-{codename}-{machine}"
        for folder in ("lists/partial", "cache/archives/partial", "none", "packages"):
            (self._state / folder).mkdir(parents=True, exist_ok=True)
        (self._state / "sources.list").write_text(_sources(codename))
        (self._state / "status").touch()
        settings = {
            "APT::Architecture": ARCHITECTURES[machine],
            "APT::Architectures": ARCHITECTURES[machine],
            "Acquire::Languages": "none",
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
            "Dir::Cache": self._state / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Etc::SourceList": self._state / "sources.list",
            "Dir::Etc::SourceParts": self._state / "none",
            "Dir::Etc::PreferencesParts": self._state / "none",
            "Dir::State::Lists": self._state / "lists",
            "Dir::State::Status": self._state / "status",
        }
        self._apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        run(*self._apt, "update", "--error-on=any")

    def dependencies(self, name: str) -> list[str]:
        """The packages that it depends on directly."""
        listing = run("apt-cache", *self._apt[1:], "depends", name)
        return [line.split()[1] for line in listing.splitlines() if line.startswith("  Depends:")]

    def unpack(self, names: Sequence[str], root: Path) -> list[Package]:
        """The newest versions of just these packages, without what they depend on."""
        kept = self._state / "packages"
        # Where a file is there already, apt neither fetches nor lists it.
        listing = run(*self._apt, "download", "--print-uris", *names, cwd=self._state / "none")
        files = [kept / line.split()[1] for line in listing.splitlines()]
        run(*self._apt, "download", *names, cwd=kept)
        root.mkdir(parents=True, exist_ok=True)
        packages = []
        for file in files:
            run("dpkg-deb", "--extract", file, root)
            fields = "${Package} ${Version} ${source:Package}=${source:Version}"
            packages.append(Package(*run("dpkg-deb", f"--showformat={fields}", "-W", file).split()))
        return sorted(packages)


def _sources(codename: str) -> str:
    if not shutil.which("apt-get"):
        raise ReleaseError("apt-get is missing; a release is built on Debian")
    targets = run("apt-get", "indextargets", "--format", "$(LABEL)\t$(REPO_URI)")
    mirrors = dict(line.split("\t") for line in targets.splitlines())
    suites = {"Debian": codename, "Debian-Security": f"{codename}-security"}
    if not suites.keys() <= mirrors.keys():
        raise ReleaseError(
            "apt knows no mirrors of Debian and its security updates; run apt update"
        )
    key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    return "".join(f"deb {key} {mirrors[label]} {suite} main\n" for label, suite in suites.items())
