"""Things that real daemons do, which an agent inside them must survive. The argument picks one."""

import ctypes
import gc
import os
import resource
import signal
import subprocess
import sys
import threading


def run_new_functions(count=300, file="<new>"):
    for number in range(count):
        scope = {}
        exec(compile(f"def new_{number}(): return {number}", file, "exec"), scope)
        scope[f"new_{number}"]()


def reuses_descriptors():
    os.closerange(3, 4096)
    data = os.open("data", os.O_WRONLY | os.O_CREAT)
    for number in range(data + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0]):
        os.dup2(data, number)
    run_new_functions()
    os.write(data, b"mine")


def daemonizes():
    done, still_running = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.dup2(still_running, 0)
            os.closerange(3, 4096)
            with open("pid-file", "w") as file:
                run_new_functions()
                print("descriptor", file.fileno(), file=file)
        sys.exit()
    os.close(still_running)
    os.read(done, 1)
    os.wait()


def forks_and_exits():
    if os.fork() == 0:
        for _ in range(10):
            run_new_functions()
            gc.collect()
        sys.exit(5)
    print(os.waitstatus_to_exitcode(os.wait()[1]))


def lowers_file_size_limit():
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    run_new_functions()


def has_odd_names():
    run_new_functions(3, os.fsdecode(b"caf\xe9\n.py"))

    def generator():
        yield

    generator.__code__ = generator.__code__.replace(co_qualname="\ud800" * 5000)
    try:
        generator().throw(KeyError("thrown"))
    except KeyError as error:
        print(error)


def depth(levels):
    return levels and 1 + depth(levels - 1)


def recurses():
    sys.setrecursionlimit(10**6)
    print(depth(200_000))


def recurses_on_a_small_stack():
    threading.stack_size(128 << 10)
    thread = threading.Thread(target=lambda: print(depth(900)))
    thread.start()
    thread.join()


def switches_perf_on():
    sys.activate_stack_trampoline("perf")
    print(sys.is_stack_trampoline_active())
    run_new_functions(3)
    os.unlink(f"/tmp/perf-{os.getpid()}.map")


def forbids_new_code():
    refuse_exec_gain = 65, 1, 0, 0, 0  # PR_SET_MDWE, from Linux 6.3 on
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, refuse_exec_gain))
    run_new_functions(5000)
    subprocess.run([sys.executable, "-c", "print('child')"], check=True)


def starts_a_subinterpreter():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    other = module.create()
    module.run_string(other, "import sys; print(sys.path, flush=True)")
    module.destroy(other)


def measures_its_coverage():
    files = set()
    sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename))
    __import__(sys.argv[2])
    sys.settrace(None)
    print([file for file in files if "/truestack/agents/" in file or "/truestack/emit/" in file])


def looks_at_itself():
    print(sys.path, sys.flags, [name for name in os.environ if name.startswith("PYTHON")])
    print(sorted(sys.modules), os.open(os.devnull, os.O_RDONLY))


globals()[sys.argv[1]]()
print("survived")
