"""Whether a file that a process writes for profilers has stopped short, and why."""

import os
import re
from typing import BinaryIO

from truestack.capture import procfs
from truestack.emit.guarded_file import MOST_BYTES_IN_MEMORY
from truestack.runtimes import source_reasons
from truestack.runtimes.target import Target

_SIZE_LIMIT = re.compile(rb"^Max file size +(\d+)", re.MULTILINE)
# C's stdio writes whole blocks, so a file whose last buffer was lost ends at one.
_BLOCK_BYTES = 4096


def obstacle(target: Target, file: BinaryIO) -> str | None:
    """What keeps a running process from adding to a file, as a clause."""
    if not target.live:
        return None
    size = os.fstat(file.fileno()).st_size
    limit = _SIZE_LIMIT.search(procfs.read(f"/proc/{target.pid}/limits"))
    if limit and size >= int(limit[1]):
        return source_reasons.AT_SIZE_LIMIT
    if size == MOST_BYTES_IN_MEMORY and not os.fstat(file.fileno()).st_nlink:
        return source_reasons.AT_MEMORY_CAP(megabytes=size >> 20)
    try:
        disk = os.fstatvfs(file.fileno())
    except OSError:
        return None
    # Root may take the blocks that a file system keeps back.
    free = disk.f_bavail if os.fstat(file.fileno()).st_uid else disk.f_bfree
    if disk.f_blocks and not free and size % (disk.f_frsize or 1) == 0:
        return source_reasons.ON_FULL_DISK
    return None


def has_shrunk(file: BinaryIO) -> bool:
    return os.fstat(file.fileno()).st_size < file.tell()


def ends_at_a_buffer(file: BinaryIO) -> bool:
    """Whether it ends where it would if its writer were killed, or had yet to flush."""
    return file.tell() % _BLOCK_BYTES == 0
