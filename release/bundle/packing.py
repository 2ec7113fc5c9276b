"""The npm packages, in dist/npm/, and the archives, in dist/.

An archive and its machine's npm package are one file under two names: npm drops a package's top
folder, whatever that is called.
"""

import gzip
import json
import os
import shutil
import tarfile
import tomllib
from pathlib import Path

from release.workshop import DIST, ROOT

MAIN, FLEET = "truestack", "truestack-fleet"

_NPM_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}
_NPM_FILES = Path(__file__).with_name("npm")
# The time that npm gives to the files that it packs.
_TIME = 499162500


def pack_tree(name: str, machine: str, version: str, tree: Path) -> None:
    cpu = _NPM_MACHINES[machine]
    package = _pack(
        tree,
        name=f"{name}-linux-{cpu}",
        version=version,
        description=f"What the package {name} installs on {machine}, under glibc or musl",
        license="SEE LICENSE IN licenses/README",
        cpu=[cpu],
        preferUnplugged=True,
    )
    for earlier in DIST.glob(f"{name}-[0-9]*-linux-{cpu}.tar.gz"):
        earlier.unlink()
    os.link(package, DIST / f"{name}-{version}-linux-{cpu}.tar.gz")


def pack_main_packages(version: str, work: Path) -> None:
    main, fleet = work / MAIN / "package", work / FLEET / "package"
    for tree in (main / "bin", fleet):
        tree.mkdir(parents=True)
    shutil.copy(_NPM_FILES / "truestack", main / "bin")
    for file in (_NPM_FILES / "through-node.js", ROOT / "README.md", ROOT / "LICENSE"):
        shutil.copy(file, main)
    shutil.copy(ROOT / "LICENSE", fleet)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    _pack(
        main,
        name=MAIN,
        version=version,
        description=project["description"],
        license=project["license"],
        bin={MAIN: "bin/truestack"},
        optionalDependencies=_for_each_machine(MAIN, version),
        preferUnplugged=True,
    )
    _pack(
        fleet,
        name=FLEET,
        version=version,
        description="Adds to truestack what watch, sql and rollup need",
        license=project["license"],
        optionalDependencies=_for_each_machine(FLEET, version),
    )


def _for_each_machine(name: str, version: str) -> dict[str, str]:
    return {f"{name}-linux-{cpu}": version for cpu in _NPM_MACHINES.values()}


def _pack(tree: Path, **manifest: object) -> Path:
    # Only a machine's package names its system, or `npm ci` would fail on a colleague's Mac.
    manifest |= {"os": ["linux"]} if "cpu" in manifest else {}
    (tree / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    folder = DIST / "npm"
    folder.mkdir(exist_ok=True)
    package = folder / f"{manifest['name']}-{manifest['version']}.tgz"
    partial = folder / f".{package.name}.partial"
    with (
        partial.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", dereference=True) as archive,
    ):
        archive.add(tree, tree.name, filter=_plain)
    for earlier in folder.glob(f"{manifest['name']}-[0-9]*.tgz"):
        earlier.unlink()
    return partial.rename(package)


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", _TIME
    return entry
