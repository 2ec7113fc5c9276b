"""What the bundle's Python does first. --help waits for it, so it imports little."""

import os
import sys

_HIDDEN = b"TRUESTACK_HIDDEN_"
FOLDER = os.path.dirname(os.path.dirname(sys.executable))
_NPM_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}
_PR_SET_PDEATHSIG = 1


def reveal_variables() -> None:
    """Undoes what launcher.c did to the environment, keeping its order."""
    if any(name.startswith(_HIDDEN) for name in os.environb):
        variables = [(name, os.environb.pop(name)) for name in list(os.environb) if name]
        os.environb.update((name.removeprefix(_HIDDEN), value) for name, value in variables)


def add_fleet() -> None:
    """Puts the libraries of truestack-fleet on the path, if this version's are installed."""
    import truestack

    for folder in _places_of_fleet():
        if os.path.isdir(packages := os.path.join(folder, f"packages-{truestack.__version__}")):
            sys.path.append(packages)
            return


def _places_of_fleet() -> list[str]:
    """Never simply beside the bundle, where in /tmp anybody could have put code."""
    places = [os.path.join(FOLDER, "truestack-fleet")]
    name = f"truestack-fleet-linux-{_NPM_MACHINES[os.uname().machine]}"
    folder = FOLDER
    while folder != (folder := os.path.dirname(folder)):
        if os.path.basename(folder) == "node_modules":
            main = os.path.realpath(os.path.join(folder, "truestack-fleet"))
            homes = (os.path.join(main, "node_modules"), os.path.dirname(main), folder)
            places += [os.path.join(home, name) for home in homes]
    return places


def main() -> None:
    sys.argv[0] = os.path.join(FOLDER, "bin", "truestack")
    # `run` becomes the program, which is not to inherit the request.
    if sys.argv[1:2] != ["run"] and (shell := _shell_of_npx()):
        _end_with(shell)
    from truestack.cli.main import main

    main()


def _shell_of_npx() -> int | None:
    """npx runs us by `sh -c`, and Debian's sh stays between us. It dies of the SIGTERM for us."""
    if os.environ.get("npm_lifecycle_script", "").strip("'\"") != "truestack":  # noqa: SIM112
        return None
    from truestack.capture import procfs

    shell = os.getppid()
    npx = procfs.status(shell).get("PPid", "0")
    is_shell = procfs.read(f"/proc/{shell}/cmdline").split(b"\0")[1:2] == [b"-c"]
    is_of_npx = procfs.read(f"/proc/{npx}/cmdline").startswith(b"npm exec")
    return shell if is_shell and is_of_npx else None


def _end_with(shell: int) -> None:
    import ctypes
    import signal

    from truestack.capture import signals

    def on_death(*_: object) -> None:
        # A signal to the whole group has killed the shell, and has reached us by itself.
        if not signals.has_just_had_one():
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGRTMIN, on_death)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGRTMIN))
    if os.getppid() != shell:
        on_death()
