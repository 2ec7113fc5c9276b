"""Runs inside gdb: steps from `begins`, saving the machine and gdb's backtrace at each stop."""

import json
import os

import gdb

settings = json.loads(os.environ["SNAPSHOTS"])
for command in (
    "set backtrace past-main on",
    "set backtrace past-entry on",
    "handle SIGUSR1 nostop noprint pass",
    "break begins",
    "break *handles",
    *settings["start"],
):
    gdb.execute(command, to_string=True)


def physical_frames():
    frame = gdb.newest_frame()
    while frame is not None:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            yield frame
        frame = frame.older()


def register(frame, name):
    return int(frame.read_register(name).format_string(format="x"), 16)


def snapshot():
    frames = list(physical_frames())
    sp, top = register(frames[0], "sp"), register(frames[-1], "sp")
    return {
        "registers": {name: register(frames[0], name) for name in settings["registers"]},
        "stack": bytes(gdb.selected_inferior().read_memory(sp, top - sp + 8)).hex(),
        "pcs": [frame.pc() for frame in frames],
        "names": [frame.name() for frame in frames],
    }


maps = ""
if settings["native"]:
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as file:
        maps = file.read()
snapshots = []
while gdb.selected_inferior().threads() and len(snapshots) < settings["most"]:
    # The C library's code for exit has functions without CFI, where gdb only guesses.
    if "exit" in (taken := snapshot())["names"]:
        break
    snapshots.append(taken)
    gdb.execute(f"stepi {settings['stride']}", to_string=True)
with open(settings["output"], "w") as file:
    json.dump({"maps": maps, "snapshots": snapshots}, file)
