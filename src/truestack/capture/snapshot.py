"""The events that would have led to a process as it now is."""

from truestack.capture import procfs
from truestack.model.events import ANONYMOUS_MEMORY, Forked, Mapped, Named, TaskEvent


def mapped(time: int, pid: int, region: procfs.Region) -> Mapped:
    path = region.path or ANONYMOUS_MEMORY
    return Mapped(
        time, pid, region.start, region.size, region.file_offset, path, inode=region.inode or None
    )


def current_mappings(time: int, pid: int) -> list[Mapped]:
    regions = procfs.regions(procfs.live_thread(pid) or pid)
    return [mapped(time, pid, region) for region in regions]


def snapshot(time: int, pid: int) -> list[TaskEvent]:
    events: list[TaskEvent] = []
    for tid in procfs.threads(pid):
        if stat := procfs.stat(tid):
            if tid != pid:
                events.append(Forked(time, pid, tid, pid, pid))
            events.append(Named(time, pid, tid, stat.name))
    return [*events, *current_mappings(time, pid)]
