"""Pairs the functions of two runs: first their files, then their places in each file."""

from collections.abc import Mapping

from truestack.analysis.matching.files import match_files, package
from truestack.analysis.matching.keys import grouped, unique_pairs, unpaired
from truestack.analysis.matching.places import Version, match_places
from truestack.model.frames import ANONYMOUS, Function
from truestack.model.source_versions import unversioned


def match_functions(
    before: Mapping[Function, int],
    after: Mapping[Function, int],
    sources_before: Mapping[str, str],
    sources_after: Mapping[str, str],
) -> dict[Function, Function]:
    """Takes the samples under each function, and returns the later self of each earlier one."""
    old, new = _versions(before, sources_before), _versions(after, sources_after)
    pairs: dict[Function, Function] = {}
    files = match_files(_names(old), _names(new), _same_versions(old, new))
    for old_file, new_file in files.items():
        pairs |= match_places(old[old_file], new[new_file])
    # A function may have gone to another file, unless the text of its own is as it was.
    unedited = {file for file, later in files.items() if old[file].same_text(new[later])}
    taken = set(pairs.values())
    for first, second in unique_pairs(before, after, _name_in_package).items():
        file = first.file or ""
        moved = file not in unedited and files.get(file) != (second.file or "")
        if moved and first not in pairs and second not in taken:
            pairs[first] = second
    # Some formats, such as folded stacks, do not tell a function's file.
    namesakes = unique_pairs(*unpaired(before, after, pairs), lambda function: function.name)
    return pairs | {a: b for a, b in namesakes.items() if (a.file is None) != (b.file is None)}


def _versions(samples: Mapping[Function, int], sources: Mapping[str, str]) -> dict[str, Version]:
    return {
        file: Version({function: samples[function] for function in functions}, sources.get(file))
        for file, functions in grouped(samples, lambda function: function.file or "").items()
    }


def _same_versions(old: Mapping[str, Version], new: Mapping[str, Version]) -> dict[str, str]:
    """Of a file's several texts, the one that has its plain name may differ from run to run."""
    later = grouped(new, unversioned)
    return {
        file: other
        for file in old
        for other in later.get(unversioned(file), ())
        if other != file and old[file].same_text(new[other])
    }


def _names(versions: Mapping[str, Version]) -> dict[str, set[str]]:
    return {file: {each.name for each in version.functions} for file, version in versions.items()}


def _name_in_package(function: Function) -> tuple[str, str | None] | None:
    return None if function.name == ANONYMOUS else (function.name, package(function.file))
