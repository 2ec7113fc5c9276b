"""Which of a program's frames are those of truestack's own agents."""

import os
import re

from truestack import agents
from truestack.model.frames import Frame, Owner, as_machinery

# These stand between the program and a function that it calls anyway, so what they call is not
# ours. They are in agents/native/{children,jvm_launch,preload,python_calls,v8_files}.c,
# node_pool.c and diverted_dump.c.
_NATIVE_WRAPPERS = re.compile(
    r"f?exec(?:[lv]p?e?|veat|_listed)?|posix_spawnp?|system|popen|guarded|pass_on|getenv|JLI_Launch"
    r"|complete_job|unlock_mutex|divert_(?!jitdump)\w+"
    r"|activate_stack_trampoline|open_(?:stream|descriptor)|(?:descriptor|stream|(?:old_)?status)_of"
)
# The files that agents/python_site/sitecustomize.py gives its code, and the code that it loads.
_SCRIPTS = ("<truestack hook>", "<truestack agent>")
_SCRIPT_WRAPPERS = re.compile(
    r"<module>|_start|_Loader\.exec_module|wasmtime_imported\.<locals>\.\w+"
)


def classify_agent(frame: Frame) -> Frame | None:
    """The frame with its owner set, if it is in one of our libraries or scripts."""
    function = frame.function
    if os.path.basename(function.module or "") in agents.LIBRARY_NAMES:
        # Without the suffix of a compiler's copy, as in guarded.part.0.
        name = function.name.partition(".")[0]
        # A function without a symbol may be a wrapper.
        is_ours = name.isidentifier() and not _NATIVE_WRAPPERS.fullmatch(name)
        return as_machinery(frame, Owner.PROFILER if is_ours else Owner.RUNTIME)
    if function.file not in _SCRIPTS:
        return None
    if _SCRIPT_WRAPPERS.fullmatch(function.name):
        return as_machinery(frame, Owner.RUNTIME)
    return frame._replace(function=function._replace(owner=Owner.PROFILER))
