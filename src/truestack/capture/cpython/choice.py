"""Whether a process is worth stopping, for the names of its Python functions."""

import re

from truestack.capture import procfs
from truestack.capture.cpython.finding import interpreter_among
from truestack.capture.process_files import ProcessFiles

# Our agent's perf map, and any jitdump.
_NAMING_FILE = re.compile(r":truestack-perf-map|[/:]jit-\d+\.dump")


def is_nameless_python(pid: int) -> bool:
    """It runs a CPython that we can read, and tells of its code in no file."""
    task = procfs.live_thread(pid) or pid
    regions = procfs.regions(task)
    if any(_NAMING_FILE.search(region.path) for region in regions):
        return False
    return interpreter_among(task, regions) is not None and not _has_perf_map(pid, regions)


def _has_perf_map(pid: int, regions: list[procfs.Region]) -> bool:
    """One that an earlier process with this pid has left describes no memory of this one."""
    own_pid = procfs.status(pid, "NStgid").get("NStgid", str(pid)).split()[-1]
    files = ProcessFiles(pid)
    file = files.open(f"/tmp/perf-{own_pid}.map")
    files.close()
    if file is None:
        return False
    with file:
        starts = re.findall(rb"^(?:0x)?([0-9a-f]+) ", file.read(1 << 16), re.MULTILINE)
    return any(0 <= int(start, 16) - each.start < each.size for start in starts for each in regions)
