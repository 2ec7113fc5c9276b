"""licenses/: the terms of all that a bundle carries, and a list of it with versions."""

import json
import re
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from release.bundle.interpreter import FILES, Interpreter
from release.workshop import ReleaseError

_LICENCE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
# For the projects whose wheels lack theirs.
_KEPT = FILES / "licenses"
_INSIDE = """
A wheel may have further libraries compiled into it. Where it names them, COMPONENTS in its folder
lists each with its licence, its authors and its source. The texts of their licences are here only
as far as the wheel brings them."""
_DEBIAN = """
From Debian, unchanged, with the source package of each. The sources are at
https://snapshot.debian.org/package/NAME/VERSION/, and the texts that Debian's files refer to in
/usr/share/common-licenses are in common-licenses/. The two programs in bin/ are linked
statically with glibc; their own source is launcher.c, beside this file.
"""


def write(tree: Path, packages: Path, interpreter: Interpreter | None = None) -> None:
    folder = tree / "licenses"
    folder.mkdir()
    lines = ["Each folder here has the licence of one part.", "", "Python packages:", ""]
    lines += sorted(_of_python_packages(packages, folder), key=str.lower)
    lines.append(_INSIDE)
    if interpreter:
        lines += [_DEBIAN, *_of_debian(interpreter, folder)]
    (folder / "README").write_text("\n".join(lines) + "\n")


def _of_python_packages(packages: Path, folder: Path) -> Iterator[str]:
    for record in packages.glob("*.dist-info"):
        distribution = metadata.PathDistribution(record)
        name = distribution.name
        texts = [
            path
            for path in record.rglob("*")
            if path.is_file() and _LICENCE.search(str(path.relative_to(record)))
        ]
        if not texts:
            if not (kept := _KEPT / name.partition("-")[0]).exists():
                raise ReleaseError(f"the wheel of {name} has no licence; put its text in {kept}")
            (folder / name).mkdir()
            shutil.copy(kept, folder / name / "LICENSE")
        for text in texts:
            copy = folder / name / str(text.relative_to(record)).removeprefix("licenses/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(text, copy)
        if components := sorted(set(_components(record))):
            (folder / name / "COMPONENTS").write_text("\n".join(components))
        yield f"    {name} {distribution.version}"


def _components(record: Path) -> Iterator[str]:
    """A paragraph for each entry of the wheel's bills of materials, which are in CycloneDX."""
    for bill in record.glob("sboms/*.json"):
        for part in json.loads(bill.read_bytes()).get("components", ()):
            terms = [each.get("license", each) for each in part.get("licenses", ())]
            names = [each.get("expression") or each.get("id") or each["name"] for each in terms]
            facts = {
                "Licence": "; ".join(names) or "not stated",
                "Authors": part.get("author"),
                "Source": part.get("purl"),
            }
            lines = [f"    {label}: {fact}\n" for label, fact in facts.items() if fact]
            yield "".join([f"{part['name']} {part.get('version', '')}\n", *lines])


def _of_debian(interpreter: Interpreter, folder: Path) -> Iterator[str]:
    shared = interpreter.debian / "usr" / "share"
    shutil.copytree(shared / "common-licenses", folder / "common-licenses")
    shutil.copy(FILES / "launcher.c", folder)
    for name, version, source in interpreter.packages:
        (folder / name).mkdir()
        shutil.copy(shared / "doc" / name / "copyright", folder / name)
        yield f"    {name} {version} ({source})"
