"""The chosen windows' processes and threads, and the rows of a profile that they become."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truestack.analysis.selection import Selection, select
from truestack.fleet.reading.choice import Choice
from truestack.fleet.reading.rows import Rows
from truestack.model.builder import ProfileBuilder
from truestack.model.metrics import Labels
from truestack.model.profile import Process, Run, Thread
from truestack.model.wall_time import STRETCH

# Keeping more apart would multiply the rows of a sum, for no gain that was asked for.
_MOST_PROCESSES_APART = 16
# The pid of a pool of processes, and so the tid of its main thread.
_POOLED = 0


class Task(NamedTuple):
    """A thread apart from any profile's numbering, so its `thread.process` means nothing."""

    # Of its process. Pools that only their labels tell apart have one id.
    process_id: int
    process: Process
    thread: Thread
    labels: Labels


class Tasks:
    """Lists a process or a thread in the builder when it is first needed."""

    def __init__(
        self, choice: Choice, rows: Rows, builder: ProfileBuilder, apart: Collection[str] | None
    ) -> None:
        """With `apart`, many processes may be pooled, and then only these labels still differ."""
        self._builder = builder
        self._processes: dict[int, Process] = {}
        self._listed_processes: dict[tuple[int, Process], int] = {}
        self._listed_threads: dict[Thread, int] = {}
        # By the id of a process: the end of its last window, and the labels of its origin.
        self.seen_ns: dict[int, int] = {}
        self.origins: dict[int, Labels] = {}
        for id_, origin, seen_ns, pid, name, title, parent in choice.fetch(
            f"""SELECT process_id, origin_id, max(seen_ns), max(pid), max(process_name),
                    max_by(process_title, seen_ns), max_by(parent_pid, seen_ns)
                FROM ({rows.tasks("processes")}) GROUP BY ALL
                ORDER BY min(start_ns), origin_id, max(pid), process_id"""
        ):
            self.seen_ns[id_], self.origins[id_] = seen_ns, choice.origins[origin]
            host = dict(self.origins[id_]).get("host")
            self._processes[id_] = Process(pid, name, host, title=title, parent=parent)
        self.is_pooled = apart is not None and len(self._processes) > _MOST_PROCESSES_APART
        self._kept = _kept_labels(list(choice.origins.values()), apart if self.is_pooled else None)
        found = choice.fetch(
            f"""SELECT thread_id, process_id, max(tid), max_by(thread_name, seen_ns),
                    max_by(thread_title, seen_ns)
                FROM ({rows.tasks("threads")}) GROUP BY ALL ORDER BY 3, 1"""
        )
        order = {id_: index for index, id_ in enumerate(self._processes)}
        # By the id of a thread.
        self.own = {
            id_: Task(
                process,
                self._processes[process],
                Thread(0, tid, name, title=title),
                self._kept[self.origins[process]],
            )
            for id_, process, tid, name, title in sorted(found, key=lambda row: order[row[1]])
        }

    def narrow(self, selection: Selection) -> None:
        """Forgets the threads that its filters would drop, so that they need not be summed."""
        skeleton = ProfileBuilder(Run(""))
        for task in self.own.values():
            skeleton.add_thread(task.thread._replace(process=skeleton.add_process(task.process)))
        stretches = np.zeros(len(self.own), STRETCH)
        stretches["thread"] = np.arange(len(stretches))
        chosen = select(
            replace(skeleton.build(), stretches=stretches),
            Selection(processes=selection.processes, threads=selection.threads),
        )
        items = list(self.own.items())
        self.own = dict(items[index] for index in chosen.stretches["thread"].tolist())

    def pool_of(self, task: Task) -> Task:
        if not self.is_pooled:
            return task
        host, title = dict(task.labels).get("host"), f"every {task.process.label or 'process'}"
        tid = _POOLED if task.thread.tid == task.process.pid else None
        process = Process(_POOLED, task.process.name, host, title=title)
        return Task(0, process, task.thread._replace(tid=tid), task.labels)

    def process(self, process_id: int) -> int:
        return self._process(process_id, self._processes[process_id])

    def thread(self, task: Task) -> int:
        thread = task.thread._replace(process=self._process(task.process_id, task.process))
        if thread not in self._listed_threads:
            self._listed_threads[thread] = self._builder.add_thread(thread)
        return self._listed_threads[thread]

    @property
    def process_count(self) -> int:
        return len(self._processes)

    def _process(self, id_: int, process: Process) -> int:
        if (id_, process) not in self._listed_processes:
            self._listed_processes[id_, process] = self._builder.add_process(process)
        return self._listed_processes[id_, process]


def _kept_labels(origins: list[Labels], apart: Collection[str] | None) -> dict[Labels, Labels]:
    common = set(origins[0]).intersection(*origins)
    return {
        labels: tuple(
            each for each in labels if apart is None or each in common or each[0] in apart
        )
        for labels in origins
    }
