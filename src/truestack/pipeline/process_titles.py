"""Tells processes and workers apart, since all of Node's are called `node`."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truestack.model.adoption import is_evaluated
from truestack.model.frames import Kind, Owner
from truestack.model.passes import nearest
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.retitling import script_name

_LONGEST_TITLE = 80
# For each kind of interpreter: the options after which no script comes, and those with a value.
_INTERPRETERS = {
    r"node(?:js)?": (
        "-e -p -pe --eval --print",
        "-r --require --import --loader --experimental-loader -C --conditions --env-file --title"
        " --input-type --inspect-port --watch-path --test-reporter --test-name-pattern",
    ),
    r"deno|bun": ("eval -e --eval -p --print", "-c --config --import-map -r --preload"),
    r"python[\d.]*t?": ("-c", "-W -X"),
    r"java": ("", "-cp -classpath --class-path -p --module-path --add-opens --add-modules"),
    r"ruby|perl|(?:ba|da|z)?sh": ("-c -e -ec -lc", "-I -r -o"),
}
_SCRIPT = re.compile(r"[^\s=]+|.*\.\w{1,4}")
_CHROMIUM_CHILD = re.compile(
    r"(.+?) --type=(renderer|zygote|gpu-process|utility|broker|crashpad-handler)(?: |\Z)"
)
# The names that Node gives to all its processes and workers.
_UNTELLING = ("WorkerThread", "MainThread", "node-MainThread", "node")
_LEAST_OWN_SHARE = 0.1


def command_title(arguments: Sequence[str], name: str | None) -> str | None:
    """A program and its script, or the title that it wrote over them. Never other arguments."""
    first, *rest = arguments
    # A child of Chromium or Electron writes all its arguments over the first.
    if role := _CHROMIUM_CHILD.match(" ".join(arguments[:2])):
        return f"{posixpath.basename(role[1])} {role[2]}"[:_LONGEST_TITLE]
    is_path = first.startswith(("/", "./", "../")) and (bool(rest) or " " not in first)
    title = posixpath.basename(first) if is_path or rest else first
    if script := _script(title, rest):
        title = f"{title} {script_name(script)}"
    return None if title in ("", name) else title[:_LONGEST_TITLE]


def _script(program: str, arguments: Sequence[str]) -> str | None:
    options = next((x for kind, x in _INTERPRETERS.items() if re.fullmatch(kind, program)), None)
    words = iter(arguments if options else ())
    inline, with_value = (each.split() for each in options or ("", ""))
    for word in words:
        if word in inline or word == "-" or word.partition("=")[0] in inline:
            return None
        if word in with_value:
            next(words, None)
        elif not word.startswith("-") and not (program in ("deno", "bun") and word == "run"):
            return word if _SCRIPT.fullmatch(word) else None
    return None


def with_scripts(profile: Profile) -> Profile:
    """Titles each worker by its script, and so each process that was gone before it was asked."""
    main_names = {
        each.process: each.name
        for each in profile.threads
        if each.tid == profile.processes[each.process].pid
    }
    threads, processes = list(profile.threads), list(profile.processes)
    scripts = _scripts(profile)
    asked = {
        (threads[index].tid, script): processes[threads[index].process].title
        for index, script in scripts.items()
    }
    for index, script in scripts.items():
        thread = threads[index]
        process = processes[thread.process]
        if thread.tid is None or process.pid is None:
            continue
        if thread.tid != process.pid:
            is_plain = thread.name in (None, process.name, main_names.get(thread.process))
            name = "worker" if is_plain or thread.name in _UNTELLING else thread.name
            threads[index] = thread._replace(title=f"{name} {script}")
        elif process.title is None and process.name in _UNTELLING:
            # A thread's name has the start of a title that its process has set.
            title = f"node {script}" if thread.name in (None, *_UNTELLING) else thread.name
            # Until its exec, a child is a copy of its parent.
            title = asked.get((process.parent, script)) or title
            processes[thread.process] = process._replace(title=title)
    is_same = (threads, processes) == (profile.threads, profile.processes)
    return profile if is_same else replace(profile, threads=threads, processes=processes)


def _scripts(profile: Profile) -> dict[int, str]:
    """By thread, the file in which most of its time enters the user's JavaScript, or else any."""
    samples, parents = profile.samples, profile.stack_parent
    if not any(each.kind is Kind.JS for each in profile.functions) or not len(samples):
        return {}
    function_of_node = profile.frame_function[profile.stack_frame]
    counts = np.bincount(samples["thread"], samples["count"], len(profile.threads))
    scripts: dict[int, str] = {}
    for owners in ((Owner.OWN, Owner.DEPENDENCY), (Owner.OWN,)):
        is_script = [
            f.kind is Kind.JS and f.owner in owners and bool(f.file) and not is_evaluated(f)
            for f in profile.functions
        ]
        marked = np.array(is_script)[function_of_node]
        is_inside = (parents != NO_PARENT) & (nearest(parents, marked)[parents] >= 0)
        entries = nearest(parents, marked & ~is_inside)[samples["stack"]]
        rows = samples[entries >= 0]
        keys = rows["thread"].astype(np.int64) << 32 | function_of_node[entries[entries >= 0]]
        distinct, which = np.unique(keys, return_inverse=True)
        votes: Counter[tuple[int, str]] = Counter()
        for key, count in zip(distinct.tolist(), np.bincount(which, rows["count"]), strict=True):
            votes[key >> 32, profile.functions[key & 0xFFFFFFFF].file or ""] += int(count)
        for (thread, file), count in reversed(votes.most_common()):
            if len(owners) > 1 or count >= _LEAST_OWN_SHARE * counts[thread]:
                scripts[thread] = script_name(file)
    return scripts
