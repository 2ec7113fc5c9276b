"""Tells why no agent of ours served a live process, and what would bring one into it."""

import os
import stat
from pathlib import Path
from typing import Protocol, runtime_checkable

from truestack import agents
from truestack.runtimes.notices import is_agent
from truestack.runtimes.target import Host


@runtime_checkable
class LiveProcess(Protocol):
    """What a live target offers beyond `Target`."""

    # This recording started it, or one of its ancestors.
    was_launched: bool

    @property
    def environment(self) -> dict[str, str]: ...


def has_agent(host: Host) -> bool:
    return any(map(is_agent, host.mappings))


def why_no_agent(host: Host) -> str:
    """One or two sentences, for a live process into which the preloaded library was not loaded."""
    target = host.target
    if not isinstance(target, LiveProcess):
        raise TypeError("the process is not live")
    if not target.was_launched and agents.FOLDER_VARIABLE not in target.environment:
        return "Start it with `truestack run -- COMMAND` or `truestack record -- COMMAND`."
    if not any("/ld-" in mapping.path for mapping in host.mappings):
        return "It is linked statically, so it cannot load our library."
    if agents.PRELOAD_NAME in target.environment.get("LD_PRELOAD", ""):
        return "It did not load the library in its LD_PRELOAD, as a set-user-id program does not."
    if agents.FOLDER_VARIABLE in target.environment and not _can_anyone_read(Path(agents.FOLDER)):
        return (
            f"Our library was not in its LD_PRELOAD. Other users cannot read {agents.FOLDER}, so "
            "it is kept from them and from static programs: install truestack where they can."
        )
    return (
        "Our library was not in its LD_PRELOAD. Let that and TRUESTACK_* reach it, with the same "
        "files in sight, or put `truestack run --` before its command where that is given."
    )


def side_file_lost(host: Host) -> str:
    return (
        f"{host.name} (pid {host.target.pid}) has code without names. It described that code in a "
        "hidden file, as a process does that cannot reach the recording's folder, and "
        + (
            "it ended or closed the file before we could read it."
            if host.target.live
            else "only `truestack record -p` can read that."
        )
    )


def _can_anyone_read(folder: Path) -> bool:
    return all(os.stat(each).st_mode & stat.S_IXOTH for each in (folder, *folder.parents))
