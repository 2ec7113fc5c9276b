"""Whose code a Java method, a stub or a native function of the JVM is."""

import re

from truestack.model.frames import Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes.ownership import part_of_runtime

LIBRARY_PATH = re.compile(r"/libjvm\.so$")

_MACHINERY = re.compile(r"/lib(?:jvm|jli)\.so$")
_OF_THE_JDK = re.compile(r"(?:javax?|jdk|sun|com\.sun)\.")
# Classes that the JVM spins up to connect a call to its target, and hides from its own traces.
_GLUE = re.compile(r".*\$\$Lambda|java\.lang\.invoke\.(?:LambdaForm\$|\w+\$Holder\.)")
_HIDDEN_CLASS_ADDRESS = re.compile(r"[./+]0x[0-9a-f]+")
_COLLECTOR = re.compile(
    r"(?:VM_(?:G1|Gen|Serial|Parallel|Shenandoah|Z|CollectFor)\w*::doit|ConcurrentGCThread::run"
    r"|GangWorker::(?:loop|run)|WorkerThread::run|GCTaskThread::run)"
)
_COMPILER = re.compile(r"CompileBroker::compiler_thread_loop|Deoptimization::")


def method(name: str, file: str | None = None, line: int | None = None) -> Function:
    """`name` is that of the class, with its package, and of the method."""
    name = _HIDDEN_CLASS_ADDRESS.sub("", name)
    is_glue = _GLUE.match(name) is not None
    owner = Owner.RUNTIME if is_glue or _OF_THE_JDK.match(name) else Owner.OWN
    return Function(name, Kind.JIT, owner, file, line, internal=is_glue)


def stub(name: str) -> Function:
    return Function(name.partition("(0x")[0], Kind.BUILTIN, Owner.RUNTIME, internal=True)


def classify(frame: Frame) -> Frame | None:
    if not _MACHINERY.search(frame.function.module or ""):
        return None
    return as_machinery(frame, part_of_runtime(frame.function.name, _COLLECTOR, _COMPILER))
