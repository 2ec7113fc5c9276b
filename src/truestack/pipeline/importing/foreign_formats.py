"""Names what people mistake for a format that is read, so that none is read as another."""

import re

_EXAMINED = 1 << 16

_BY_FIRST_BYTES = {
    rb"PK\x03\x04|(?s:.{257})ustar": "it is an archive; unpack it and give the files inside",
    rb"\x7fELF": "it is a program, not a profile; run it with `truestack record -- PROGRAM`",
    rb"MOJ[\x01-\x1f]": "it is Austin's binary format, MOJO; `mojo2austin` makes text of it",
    rb"FLR\0": "it is a Java Flight Recording; `jfrconv -o collapsed` makes folded stacks of it",
    rb"\x04\x22\x4d\x18": "it is compressed with LZ4; unpack it with `lz4 -d`",
    rb"SIMPLEPERF": "it is simpleperf's protobuf; give the output of its report_sample.py",
}
_BY_START = {
    r'\s*<!doctype html>.{0,4096}?<meta name="generator" content="truestack': (
        "it is truestack's HTML report, which only a browser reads; give the profile that it was"
        " made from"
    ),
    r'\s*\{\s*"snapshot"': (
        "it is a heap snapshot, which is not read; `node --heap-prof` writes a .heapprofile"
    ),
    r'\s*\{.*?"(?:preprocessedProfileVersion|stackwalk)"': (
        "it is the Firefox Profiler's, of which only truestack's own export is read"
    ),
    r".{0,4096}?Statistical profiling result": (
        "it is the output of `node --prof-process`; give the isolate-*.log itself"
    ),
    r"\s*#.{0,8192}?# (?:Overhead|Children) ": (
        "it is the output of `perf report`; give the perf.data, or the output of `perf script`"
    ),
    r"\s*<(?:\?xml|!DOCTYPE|svg|html)\b.*?<trace-query-result": (
        "it is an export of xctrace; `inferno-collapse-xctrace` makes folded stacks of it"
    ),
    r"\s*<(?:\?xml|!DOCTYPE|svg|html)\b.*?(?i:flame ?graph)": (
        "it is a drawn flame graph; give the stacks that it was drawn from"
    ),
}
# The start of a line that only this tool writes, and the program that folds its output, if any.
_BY_LINE = {
    "bpftrace": (
        r'@\w*\[(?:$|.*(?:, ?$|\]: \d+$))|\{"type": "(?:map|attached_probes)"',
        "stackcollapse-bpftrace.pl",
    ),
    "DTrace": (r"CPU +ID +FUNCTION:NAME| +[\w.+-]+`[^;\n]+\n\s+\d+$", "stackcollapse.pl"),
    "SystemTap": (r" ?0x[0-9a-f]+ : \S+.*\[.+\]", "stackcollapse-stap.pl"),
    "macOS's sample": (
        r"Analysis of sampling .+ every \d+ |Call graph:$",
        "stackcollapse-sample.awk",
    ),
    "VTune": (r'"?Function Stack"?[,;\t]', "stackcollapse-vtune.pl"),
    "Visual Studio's profiler": (r'"?Level"?[,;\t]"?Function Name', "stackcollapse-vsprof.pl"),
    "Instruments": (
        r"(?:Running Time|Weight)[,\t]+\s*Self.*Symbol Name",
        "stackcollapse-instruments.pl",
    ),
    "jstack": (r'Full thread dump |".*" .*\btid=0x[0-9a-f]+ nid=', "stackcollapse-jstack.pl"),
    "an IBM Java core dump": (r"[0-9]XMTHREADINFO ", "stackcollapse-ibmjava.pl"),
    "Java's printStackTrace": (
        r"\s+at [\w$./]+\.[\w$<>]+\(\w+\.java:\d+\)$",
        "stackcollapse-java-exceptions.pl",
    ),
    "eu-stack": (r"TID \d+:\n#0 ", "stackcollapse-elfutils.pl"),
    "gdb": (r"#0 +(?:0x[0-9a-f]+ in )?\S.* \(.*\n(?: .*\n)*#1 ", "stackcollapse-gdb.pl"),
    "pmcstat": (r"@ \S+ \[\d+ samples\]", "stackcollapse-pmc.pl"),
    "Go's profiler with debug=1": (r"(?:heap|goroutine|threadcreate) profile: ", None),
    "`go tool pprof -raw`": (r"PeriodType: \w+", "stackcollapse-go.pl"),
    "Xdebug's tracer": (r"TRACE START \[", "stackcollapse-xdebug.php"),
    "Python's faulthandler": (r".*\(most recent call first\):$", "stackcollapse-faulthandler.pl"),
    "AIX's procstack": (r"-+ tid# \d+ ", "stackcollapse-aix.pl"),
    "GHC's profiler": (r"COST CENTRE +MODULE|.*Time and Allocation Profiling Report", None),
    "a bcc tool run without -f": (r" {4}\S.*\n {4}- +\S.* \(\d+\)\n +\d+$", None),
    "async-profiler without `-o collapsed`": (
        r"--- (?:Execution profile|\d+ \w+ \([\d.]+%\))",
        None,
    ),
    "`py-spy dump`": (r"Process \d+: .*\nPython v\d", None),
    "ftrace or trace-cmd": (
        r"# tracer: \w+| *\S.{0,15}-\d+ +\[\d{3}\] +(?:\S{4,5} +)?\d+\.\d+: ",
        None,
    ),
    "Callgrind or Cachegrind": (r"# callgrind format|events: \w.*\n(?:.*\n){0,8}(?:fl|ob)=", None),
    "gprof": (r"Flat profile:$", None),
    "`perf stat`": (r" *Performance counter stats for ", None),
    "`perf sched timehist`": (r" +time +cpu +task name +wait time", None),
    "`perf script -D` or `perf report -D`": (r"\. \.\.\. raw event: size \d+", None),
}


def refusal(head: bytes, text: str) -> str | None:
    """Why a file with this start, as bytes and as text, is not read; None if nothing says so."""
    for magic, message in _BY_FIRST_BYTES.items():
        if re.match(magic, head):
            return message
    text = text[:_EXAMINED]
    for start, message in _BY_START.items():
        if re.match(start, text, re.DOTALL):
            return message
    for tool, (line, collapser) in _BY_LINE.items():
        if re.search(f"\n(?:{line})", f"\n{text}", re.MULTILINE):
            return f"it is the output of {tool}, which is not read{_remedy(collapser)}"
    return None


def _remedy(collapser: str | None) -> str:
    return f"; FlameGraph's {collapser} makes folded stacks of it" if collapser else ""
