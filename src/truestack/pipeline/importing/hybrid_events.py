"""Joins the events into which perf splits one where a processor has several kinds of core."""

from collections import Counter, defaultdict

import numpy as np

from truestack.analysis.amounts import measure
from truestack.formats.perf_event_names import parse_event
from truestack.model.profile import Profile
from truestack.pipeline.importing import import_reasons as reasons


def join_hybrid_events(profile: Profile) -> None:
    run = profile.run
    groups: dict[object, list[int]] = defaultdict(list)
    repeats: Counter[object] = Counter()
    for index, name in enumerate(map(parse_event, run.events)):
        # Two events on the same cores would count the same time twice.
        repeats[name.cores, name.meaning] += 1
        key = (name.meaning, repeats[name.cores, name.meaning]) if name.cores else index
        groups[key].append(index)
    if len(groups) == len(run.events):
        return
    numbers = np.zeros(len(run.events), np.uint8)
    joined: dict[str, int] = {}
    measures = {}
    for members in groups.values():
        names = [run.events[index] for index in members]
        joint = parse_event(names[0]).on_any_core
        if len(names) > 1 and joint not in (*run.events, *joined):
            run.notes.append(reasons.hybrid_event(events=tuple(names), joint=joint))
        elif len(names) > 1:
            joint = "+".join(names)
        else:
            joint = names[0]
        numbers[members] = joined.setdefault(joint, len(joined))
        measures[joint] = measure(run, members[0])
    profile.samples["event"] = numbers[profile.samples["event"]]
    run.events, run.measures = list(joined), measures
