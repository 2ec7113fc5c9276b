"""The reasons that the JVM's support gives."""

from truestack.model.reasons import fixed, template, worded

FILE_DAMAGED = fixed(
    "jvm-file-damaged", "The JVM's account of its code is damaged from some point on."
)
AFTER_DAMAGE = fixed(
    "jvm-code-outdated",
    "its name may be out of date, since the JVM's account of its code is damaged",
)
MARKED_SINCE = fixed(
    "jvm-marked-since", "Methods are marked unsure from then on, and newer ones have no names."
)
MAY_HIDE_INLINED = fixed(
    "jvm-perf-map-hides-inlining", "the JVM's perf map does not tell what was inlined here"
)
INTERPRETED_NAMELESS = template(
    "jvm-interpreted-nameless", "Interpreted Java methods have no names, {why}"
)
ONLY_PERF_MAP = template(
    "jvm-only-perf-map",
    "The JVM's perf map names neither interpreted nor inlined methods, and stacks need "
    "-XX:+PreserveFramePointer. Our agent gives all three. {why}",
)
AGENT_STAYED_OUT = template("jvm-agent-stayed-out", "Our agent stayed out, {why}")
IMPORTED = fixed("jvm-imported", "`truestack record -- java ...` brings our agent along.")
OTHER_LAUNCHER = fixed(
    "jvm-other-launcher", "Only the JDK's own launchers, such as `java`, are given our agent."
)


@worded("jvm-nameless")
def nameless(*, why: str, attached_pid: int | None) -> str:
    ask_for_map = (
        "add -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
        if attached_pid is None
        else f"run `jcmd {attached_pid} Compiler.perfmap` before recording"
    )
    return (
        f"Java methods have no names. {why} For the JVM's own perf map, "
        f"{ask_for_map}; its stacks need -XX:+PreserveFramePointer."
    )
