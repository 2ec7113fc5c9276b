"""Tells why no agent of ours served a live process, and what would bring one into it."""

import os
import stat
from pathlib import Path
from typing import Protocol, runtime_checkable

from truestack import agents
from truestack.model.reasons import Reason
from truestack.runtimes import agent_reasons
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


def was_meant_to_have_agent(host: Host) -> bool:
    target = host.target
    return isinstance(target, LiveProcess) and (
        target.was_launched or agents.FOLDER_VARIABLE in target.environment
    )


def why_no_agent(host: Host) -> Reason:
    """One or two sentences, for a live process into which the preloaded library was not loaded."""
    target = host.target
    if not isinstance(target, LiveProcess):
        raise TypeError("the process is not live")
    if not was_meant_to_have_agent(host):
        return agent_reasons.NOT_STARTED_BY_US
    if not any("/ld-" in mapping.path for mapping in host.mappings):
        return agent_reasons.STATIC
    if agents.PRELOAD_NAME in target.environment.get("LD_PRELOAD", ""):
        return agent_reasons.PRELOAD_IGNORED
    if agents.FOLDER_VARIABLE in target.environment and not _can_anyone_read(Path(agents.FOLDER)):
        return agent_reasons.UNREADABLE(folder=agents.FOLDER)
    return agent_reasons.NOT_PRELOADED


def side_file_lost(host: Host) -> Reason:
    target = host.target
    return agent_reasons.side_file_lost(process=host.name, pid=target.pid, live=target.live)


def _can_anyone_read(folder: Path) -> bool:
    return all(os.stat(each).st_mode & stat.S_IXOTH for each in (folder, *folder.parents))
