"""What other tools write is refused by name, never read as something else."""

import pytest

from tests.support.imports import folded, imported
from truestack.errors import FormatError

OUTPUTS = [
    ("bpftrace", "Attaching 1 probe...\n@[\n    leaf+12\n    main+7\n]: 3\n"),
    ("bpftrace", "@stacks[app, \n    401136 leaf+12 (/bin/app)\n]: 3\n"),
    ("bpftrace", "@[app]: 31\n@[sh]: 2\n"),
    ("DTrace", "CPU     ID                    FUNCTION:NAME\n  0  6401       :tick-5s \n"),
    ("DTrace", "\n\n      app`leaf+0x1\n      app`main+0x9\n        14\n"),
    ("SystemTap", " 0xffffffff81000010 : idle+0xb/0x10 [kernel]\n\t24\n"),
    ("macOS's sample", "Analysis of sampling app (pid 7) every 1 millisecond\n"),
    ("VTune", "Function Stack,CPU Time:Self,Module\nTotal,0.0,[Unknown]\n main,0.5,app\n"),
    ("Visual Studio", "Level,Function Name,Number of Calls,Elapsed Inclusive Time %\n"),
    ("Instruments", "Weight\tSelf Weight\t\tSymbol Name\n1.00 s  100.0%\t0 s\t \tapp\n"),
    ("xctrace", '<?xml version="1.0"?>\n<trace-query-result>\n'),
    (
        "jstack",
        '"main" #1 prio=5 os_prio=0 tid=0x00007f01 nid=0x2 runnable\n\tat a.B.c(B.java:3)\n',
    ),
    ("printStackTrace", "java.lang.Error\n\tat a.B.c(B.java:3)\n"),
    (
        "gdb",
        "Thread 1 (LWP 7):\n#0  0x0000000000401136 in leaf () at a.c:3\n#1  main () at a.c:9\n",
    ),
    ("eu-stack", "PID 7 - process\nTID 7:\n#0  0x0000000000401136 leaf\n"),
    ("pmcstat", "@ CLOCK.HARD [30 samples]\n\n90.00%  [27]   idle @ /boot/kernel/kernel\n"),
    ("pprof -raw", "PeriodType: cpu nanoseconds\nPeriod: 10000000\n"),
    ("Xdebug", "Version: 3.2.0\nFile format: 4\nTRACE START [2024-01-01 00:00:00]\n"),
    ("faulthandler", 'Thread 0x7f00 (most recent call first):\n  File "a.py", line 1 in f\n'),
    ("GHC", "\tMon Jan  1 00:00 2024 Time and Allocation Profiling Report  (Final)\n"),
    ("bcc", "    leaf\n    main\n    -                app (7)\n        3\n"),
    ("async-profiler", "--- Execution profile ---\nTotal samples       : 12\n"),
    ("py-spy dump", "Process 7: python a.py\nPython v3.12.1 (/usr/bin/python)\n"),
    ("ftrace", "   sh-7   [001] d..2.  5.500000: sched_switch: prev_comm=sh\n"),
    ("Callgrind", "# callgrind format\nevents: Ir\nfn=main\n3 12\n"),
    ("gprof", "Flat profile:\n\nEach sample counts as 0.01 seconds.\n"),
    ("perf stat", "\n Performance counter stats for 'true':\n"),
    ("perf script -D", "0x1a8 [0x38]: event: 9\n.\n. ... raw event: size 56 bytes\n"),
    ("Firefox Profiler", '{"meta": {"stackwalk": 1, "product": "Firefox"}}'),
    ("debug=1", "heap profile: 1: 16 [2: 32] @ heap/1048576\n"),
    ("flame graph", '<?xml version="1.0"?>\n<svg><text>Flame Graph</text></svg>\n'),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("tool", "text"), OUTPUTS, ids=[tool for tool, _ in OUTPUTS])
def test_text_is_refused_by_name(tmp_path, tool, text, encoding):
    with pytest.raises(FormatError, match=f": it is .*{tool}"):
        imported(tmp_path, text.replace("\n", "\r\n").encode(encoding))


@pytest.mark.parametrize(
    ("tool", "start"),
    [("MOJO", b"MOJ\3\1austin\0"), ("Flight", b"FLR\0\0\2"), ("LZ4", b"\4\x22\x4d\x18d@")],
)
def test_binary_formats_are_refused_by_name(tmp_path, tool, start):
    with pytest.raises(FormatError, match=tool):
        imported(tmp_path, start)


@pytest.mark.parametrize(
    "text",
    [
        "app`main;app`leaf 3\n",
        "@main;@[x] 3\n",
        "pool-1-thread-2 7 [001] 5.5: 1 cycles:\n\tb00 main (/app)\n\n" * 3,
        "worker-2 7/8 [001] 5.5: 1 cycles:\n\tb00 main (/app)\n\n" * 3,
    ],
)
def test_lookalikes_are_read(tmp_path, text):
    assert folded(imported(tmp_path, text)).total() == 3
