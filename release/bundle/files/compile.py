"""Run by the bundle's Python: compiles the modules below each folder, and equal files only once.

The bytecode is never checked against its source, since npm does not keep the times of files.
"""

import py_compile
import sys
from importlib.util import cache_from_source
from pathlib import Path

compiled: dict[tuple[Path, bytes], bytes] = {}
for folder in map(Path, sys.argv[1:]):
    for source in folder.rglob("*.py"):
        key = name, _ = source.relative_to(folder), source.read_bytes()
        cache = Path(cache_from_source(str(source)))
        if key in compiled:
            cache.parent.mkdir(exist_ok=True)
            cache.write_bytes(compiled[key])
        else:
            unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(str(source), None, str(name), True, invalidation_mode=unchecked)
            compiled[key] = cache.read_bytes()
