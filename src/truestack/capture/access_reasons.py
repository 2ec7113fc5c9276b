"""Why the kernel keeps us out of a process. Each ends with the command that lets us in."""

from truestack.model.reasons import fixed, template

OTHER_USER = template("access-other-user", "process {pid} belongs to user {user}; {remedy}")
OTHER_GROUP = template("access-other-group", "process {pid} runs in group {group}; {remedy}")
MORE_CAPABLE = template(
    "access-more-capable",
    "process {pid} has capabilities that we lack, as a binary gets from setcap; {remedy}",
)
NOT_DUMPABLE = template(
    "access-not-dumpable",
    "process {pid} is not dumpable, as after a change of user or prctl(PR_SET_DUMPABLE); {remedy}",
)
OTHER_USER_NAMESPACE = template(
    "access-other-user-namespace",
    "process {pid} is outside our user namespace; run truestack on the host, with sudo",
)
YAMA = template(
    "access-yama",
    "kernel.yama.ptrace_scope is {scope}, which denies ptrace and the memory of process {pid}; "
    "{remedy}, or for all users `sudo sysctl kernel.yama.ptrace_scope=0` on the host",
)
YAMA_FOR_GOOD = fixed(
    "access-yama-until-restart",
    "kernel.yama.ptrace_scope is 3, which denies ptrace and other processes' memory until the "
    "machine restarts; start the program with `truestack run -- COMMAND`, and use `record -p`",
)
SECURITY_MODULE = template(
    "access-security-module",
    "a security module such as SELinux or AppArmor denies access to process {pid}; "
    "`sudo dmesg | grep -i denied` names the rule",
)
ALREADY_TRACED = template(
    "access-already-traced",
    "process {pid} is already traced by process {tracer}; end that debugger or profiler first",
)
PTRACE_FILTERED = fixed(
    "access-ptrace-filtered",
    "ptrace is denied, probably by the seccomp filter in force; "
    "to allow it, start the container with --cap-add SYS_PTRACE",
)

WITH_SUDO = template("access-with-sudo", "run `sudo {command}`")
WITH_CAPABILITY = fixed(
    "access-with-capability",
    "this container lacks SYS_PTRACE, so enter it with `docker exec --privileged -u 0`, "
    "or start it with --cap-add SYS_PTRACE",
)
