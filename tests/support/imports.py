"""Imports text as a file, and shows a profile's stacks in a form that is easy to compare."""

from collections import Counter

from truestack.pipeline.importing.load import load


def imported(folder, content, name="input"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load([path])


def folded(profile):
    totals = Counter()
    for node, count in profile.samples[["stack", "count"]].tolist():
        totals[";".join(frame.function.name for frame in profile.stack(node))] += count
    return totals


def frames(profile, sample=0):
    return profile.stack(profile.samples["stack"][sample])
