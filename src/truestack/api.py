"""The public functions. `Profile` here is a facade, which leaves the model free to change."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from truestack import store
from truestack.analysis.amounts import unit_of
from truestack.analysis.certainty import Certainty, certainty
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.folding import fold_internals
from truestack.analysis.moments import Moment, parse_moment
from truestack.analysis.selection import Selection, one_event, parse_label, select
from truestack.analysis.totals import function_totals
from truestack.fleet.loading import load_selected
from truestack.formats.atomic import replacing
from truestack.model import profile as model
from truestack.model.metrics import METRICS, ROUTE, Metric, Unit
from truestack.model.reasons import as_reason
from truestack.views import columns
from truestack.views.columns import Columns
from truestack.views.exports.catalog import FORMATS, writer
from truestack.views.exports.preparation import prepare

StrPath = str | os.PathLike[str]


def load(
    path: StrPath,
    *side_files: StrPath,
    since: datetime | str | float | None = None,
    until: datetime | str | float | None = None,
    label: Mapping[str, str] | str | None = None,
    metric: str | None = None,
) -> "Profile":
    """Opens a saved profile, a place that `truestack watch` wrote to, or what `import` takes.

    The filters are those of `Profile.filter`. Of a place, only the windows that pass are read.
    """
    selection = Selection(
        metric=_metric(metric), labels=_labels(label), since=_moment(since), until=_moment(until)
    )
    whole, rest = load_selected([Path(each) for each in (path, *side_files)], selection, apart=None)
    return Profile(select(whole, rest), whole)


def record(
    command: Sequence[StrPath] = (),
    *,
    pid: int | None = None,
    rate_hz: int | None = None,
    duration: float | None = None,
    sampler: Literal["auto", "perf", "ptrace"] = "auto",
    precise: bool = False,
    passive: bool = False,
    async_: bool = False,
    allocations: bool = False,
) -> "Profile":
    """Profiles a command, or the running process `pid`, until it ends or for `duration` seconds.

    The command shares this process's standard streams, and is waited for even after `duration`.
    Its failure is no error: see `exit_status`. With `passive`, nothing in it is changed.
    `async_` puts hooks into Node, for async callers, awaited time and routes, and
    `allocations` for allocated and retained memory.
    """
    if isinstance(command, str | os.PathLike):
        raise TypeError("command is a list of words, such as ['node', 'app.js']")
    if bool(command) == (pid is not None):
        raise ValueError("give either a command or a pid")
    if passive and pid is not None:
        raise ValueError("passive is for a command; attaching to a pid changes nothing as it is")
    if passive and precise:
        raise ValueError("precise changes the runtime's flags, which passive forbids")
    for name, is_wanted in ("async_", async_), ("allocations", allocations):
        if is_wanted and (passive or pid is not None):
            raise ValueError(
                f"{name} puts hooks into a command as it starts, so not with pid or passive"
            )
    if sampler not in ("auto", "perf", "ptrace"):
        raise ValueError(f"sampler is 'auto', 'perf' or 'ptrace', not {sampler!r}")
    if not all(value is None or isinstance(value, Integral) for value in (pid, rate_hz)):
        raise TypeError("pid and rate_hz are whole numbers")
    for name, value in (("pid", pid), ("rate_hz", rate_hz), ("duration", duration)):
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be above 0, not {value!r}")
    # Reading profiles should not have to load the samplers and the unwinder.
    from truestack.pipeline.record import record as run

    words = [os.fspath(word) for word in command]
    return Profile(
        run(
            words,
            pid=pid,
            rate_hz=rate_hz,
            duration=duration,
            sampler=sampler,
            precise=precise,
            passive=passive,
            async_=async_,
            allocations=allocations,
        )
    )


def stacks(pid: int) -> dict[str, Any]:
    """Every thread's stack in a process and its descendants, as `truestack stacks --json` gives."""
    if not isinstance(pid, Integral):
        raise TypeError("pid is a whole number")
    if pid <= 0:
        raise ValueError(f"pid must be above 0, not {pid!r}")
    from truestack.pipeline.stacks import stacks_now
    from truestack.views.stacks_json import stacks_document

    return stacks_document(stacks_now(int(pid)))


class Profile:
    """A recording, as `record` and `load` return it. It never changes.

    It shows one `metric`, at first CPU time if it has any; `filter` chooses another.
    In its tables, what is unknown is None for text, NaN for a time, and -1 for a whole number.
    """

    def __init__(self, profile: model.Profile, whole: model.Profile | None = None) -> None:
        self._profile = profile
        # Before any filter.
        self._whole = whole or profile

    def __repr__(self) -> str:
        return f"<truestack.Profile: {self.sample_count:,} samples, {self._profile.run.sampler}>"

    @property
    def sample_count(self) -> int:
        """The number of samples of the metric, of all events."""
        return self._certainty.samples

    @property
    def metric(self) -> str:
        """What the counts and tables are of: cpu, blocked, awaited, allocated or retained."""
        return self._profile.metric.label

    @property
    def metrics(self) -> list[str]:
        """Those that have samples."""
        return [metric.label for metric in self._profile.metrics]

    @property
    def complete(self) -> float | None:
        """The share of samples whose stack reaches the root; None without samples."""
        return self._certainty.complete

    @property
    def sure(self) -> float | None:
        """The share of samples whose stack is complete and has no unsure frame."""
        return self._certainty.sure

    @property
    def exit_status(self) -> int | None:
        """The command's status, or minus the signal that killed it, where that is known."""
        return self._profile.run.exit_status

    @property
    def warnings(self) -> list[str]:
        """What may be wrong or missing, and the remedy."""
        return list(map(str, self._profile.run.warnings))

    @property
    def warning_codes(self) -> list[str]:
        """For each of `warnings`, a code that stays the same when its words change."""
        return [as_reason(warning).code for warning in self._profile.run.warnings]

    def functions(self, *, internals: bool = False) -> Columns:
        """A row for each function, hottest first, as in `truestack report`.

        Of several events, it covers the first; `filter` chooses another.
        """
        profile = one_event(self._profile if internals else self._folded)
        rows = function_totals(profile)
        unit = unit_of(profile)
        ms = 1e-6 if unit is Unit.NANOSECONDS else np.nan
        weights = {
            "self": np.array([row.self.weight for row in rows], np.float64),
            "total": np.array([row.total.weight for row in rows], np.float64),
        }
        sizes = {f"{key}_bytes": column.astype(np.int64) for key, column in weights.items()}
        return {
            **columns.function_columns([row.function for row in rows]),
            "line": columns.numbers(row.function.line for row in rows),
            "column": columns.numbers(row.function.column for row in rows),
            "self": columns.numbers(row.self.samples for row in rows),
            "total": columns.numbers(row.total.samples for row in rows),
            **{f"{key}_ms": column * ms for key, column in weights.items()},
            **(sizes if unit is Unit.BYTES else {}),
        }

    def samples(self, *, internals: bool = False) -> Columns:
        """A row for each sample, in order of time, with its innermost frame."""
        profile = self._profile if internals else self._folded
        samples, of_thread = (
            profile.samples,
            columns.thread_columns(profile, range(len(profile.threads))),
        )
        leaves = profile.stack_frame[samples["stack"]]
        values, in_bytes = samples["value"], profile.metric.unit is Unit.BYTES
        label_sets = list(map(dict, profile.label_sets))
        return {
            "time_ms": samples["time_ns"] / 1e6,
            "weight_ms": np.where((values > 0) & (not in_bytes), values / 1e6, np.nan),
            **({"bytes": values.astype(np.int64)} if in_bytes else {}),
            "count": samples["count"].astype(np.int64),
            **{key: column[samples["thread"]] for key, column in of_thread.items()},
            "event": columns.texts(profile.event_names)[samples["event"]],
            "end": columns.texts(end.label for end in model.End)[samples["end"]],
            "request": samples["request"].astype(np.int64),
            "stack": self._profile.samples["stack"].astype(np.int64),
            **{
                key: column[leaves] for key, column in columns.frame_columns(profile.frames).items()
            },
            **{
                f"label.{key}": columns.texts(each.get(key) for each in label_sets)[
                    samples["labels"]
                ]
                for key in sorted({key for each in label_sets for key in each})
            },
        }

    def stack(self, stack: int, /) -> Columns:
        """A row for every frame of a stack, root first. Takes a value of the column `stack`."""
        if not 0 <= stack < len(self._profile.stack_parent):
            raise IndexError(f"the profile has no stack {stack}")
        return columns.frame_columns(self._profile.stack(stack))

    def deopts(self) -> Columns:
        """A row for each deopt site, costliest first, with the place of the check that failed."""
        sites = deopt_sites(self._profile.showing(Metric.CPU), self._whole)
        checks = [site.check for site in sites]
        return {
            "function": columns.texts(site.function.name for site in sites),
            "title": columns.texts(site.function.title for site in sites),
            "kind": columns.texts(site.kind for site in sites),
            "reason": columns.texts(site.reason for site in sites),
            "explanation": columns.texts(site.explanation for site in sites),
            "loop": np.array([site.loop for site in sites], np.bool_),
            "routine": np.array([site.routine for site in sites], np.bool_),
            "in_runtime": np.array([site.in_runtime for site in sites], np.bool_),
            "count": columns.numbers(len(site.events) for site in sites),
            "cost_ms": np.array([site.cost_ns for site in sites], np.float64) / 1e6,
            "name": columns.texts(check.function.name for check in checks),
            "file": columns.texts(check.function.file for check in checks),
            "line": columns.numbers(check.line for check in checks),
            "column": columns.numbers(check.column for check in checks),
        }

    def packages(self) -> Columns:
        """A row for each npm package or Python distribution, as in `report --by package`."""
        return columns.package_columns(one_event(self._profile))

    def loads(self) -> Columns:
        """The tree of what loaded what, depth first. `parent` is the index of a row, or -1."""
        return columns.load_columns(one_event(self._profile))

    def thread_states(self) -> Columns:
        """A row for each thread whose states are known, with where its wall time went."""
        return columns.state_columns(self._profile)

    def stalls(self) -> Columns:
        """A row for each turn of an event loop of 50 ms or more, in order of time."""
        return columns.stall_columns(self._profile, self._whole)

    def costs(self, label: str = ROUTE) -> Columns:
        """A row for each route, or each value of another label, as in `report --by`."""
        return columns.cost_columns(self._profile, label)

    def requests(self) -> Columns:
        """A row for each request that `filter` can open, slowest first."""
        return columns.request_columns(self._profile, self._whole)

    def memory(self) -> Columns:
        """A row for each reading of a process's resident memory or a thread's heap, in order."""
        return columns.memory_columns(self._profile)

    def collections(self) -> Columns:
        """A row for each pause of a collector, or for `count` short ones, in order of time."""
        return columns.collection_columns(self._profile)

    def allocation_sites(self) -> Columns:
        """A row for each line that allocated on each thread, by the most that it retained."""
        return columns.site_columns(self._profile)

    def filter(
        self,
        *,
        process: int | str | None = None,
        thread: int | str | None = None,
        start_ms: float | None = None,
        end_ms: float | None = None,
        focus: str | None = None,
        exclude: str | None = None,
        event: str | None = None,
        metric: str | None = None,
        label: Mapping[str, str] | str | None = None,
        since: datetime | str | float | None = None,
        until: datetime | str | float | None = None,
        request: int | None = None,
    ) -> "Profile":
        """The part that passes every filter given. They match as the command line's do."""
        selection = Selection(
            processes=_chosen(process),
            threads=_chosen(thread),
            start_ns=None if start_ms is None else round(start_ms * 1e6),
            end_ns=None if end_ms is None else round(end_ms * 1e6),
            focus=_chosen(focus),
            exclude=_chosen(exclude),
            event=event,
            metric=_metric(metric),
            labels=_labels(label),
            since=_moment(since),
            until=_moment(until),
            requests=() if request is None else (int(request),),
        )
        return Profile(select(self._profile, selection), self._whole)

    def save(self, path: StrPath) -> None:
        """Writes a file that `load` and every command can read."""
        store.save(self._profile, Path(path))

    def export(
        self, path: StrPath, format: str, *, internals: bool = False, source: bool = True
    ) -> None:
        """Writes what `truestack export -f FORMAT` would."""
        if format not in FORMATS:
            raise ValueError(f"format is one of {', '.join(FORMATS)}, not {format!r}")
        profile = prepare(self._profile, format, internals=internals, source=source)
        with replacing(Path(path)) as scratch, scratch.open("wb") as out:
            writer(format, self._whole)(profile, out)

    @cached_property
    def _certainty(self) -> Certainty:
        return certainty(self._profile)

    @cached_property
    def _folded(self) -> model.Profile:
        return fold_internals(self._profile)


def _chosen(value: int | str | None) -> tuple[str, ...]:
    return () if value is None else (str(value),)


def _metric(name: str | None) -> Metric | None:
    if name is not None and name not in METRICS:
        raise ValueError(f"metric is one of {', '.join(METRICS)}, not {name!r}")
    return None if name is None else METRICS[name]


def _labels(label: Mapping[str, str] | str | None) -> tuple[tuple[str, str], ...]:
    pairs = [parse_label(label)] if isinstance(label, str) else (label or {}).items()
    return tuple((key, str(value)) for key, value in pairs)


def _moment(value: datetime | str | float | None) -> Moment | None:
    if value is None or isinstance(value, datetime):
        return value
    return parse_moment(value) if isinstance(value, str) else round(value * 1e9)
