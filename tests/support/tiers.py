"""A pytest plugin that decides what `make test` leaves to `make test-all`.

A case is left if it bears the marker `exhaustive`. This adds the marker to what the two tables
call slow, and to all versions but one of a test that is parametrized on the version of a runtime.
"""

import re
from collections import defaultdict

import pytest

from tests.support import machine

# Files in which most tests record a program or start a browser, and the few cases of each that stay
# in `make test`. Here and below, a case is chosen by a regular expression that its name holds.
SLOW_FILES = {
    "agents/test_lost_names.py": ["log_ends.fileSizeLimit-perf", "killed_recorder"],
    "agents/test_shifted_clock.py": [],
    "agents/test_unharmed_hooks.py": ["looksAtItself", "permission"],
    "agents/test_unharmed_node.py": ["test_out_of_descriptors"],
    "agents/test_unharmed_others.py": ["limits.reuses_descriptors", "start_a_child.musl"],
    "capture/test_descendants.py": ["runs_on_undisturbed.*perf"],
    "capture/test_record.py": [r"that_dies.*\[perf-15", "would_without_us", "a_missing_command"],
    "capture/test_restricted.py": [
        "no_request_fails.as we are",
        "pid_1.*perf-log",
        "nothing_works",
    ],
    "capture/test_samplers.py": ["forks_and_execs", "the_registers", "without_us.*alarm", "ring"],
    "capture/test_saving.py": ["failure_of_ours", "stops_taking_files"],
    "demo/test_example_with_perf.py": ["the_true_callers"],
    "exports/test_command.py": ["standard_output", "lose_nothing"],
    "exports/test_viewers.py": [
        "every_function.*(pprof|cpuprofile)-varied",
        "schema",
        "expected_times",
    ],
    "exports/test_waits.py": ["overlap.*pprof", "a_marker_stands", "jsonl", "no_stack_between"],
    "html/test_comparison.py": ["beyond_noise"],
    "html/test_edges.py": ["stay_text"],
    "html/test_firefox.py": [],
    "html/test_flame_graph.py": ["handlers"],
    "html/test_keeping_place.py": [],
    "html/test_one_analysis.py": ["findings_owners.*1050", "in_bytes"],
    "html/test_one_analysis_of_waits.py": ["states_and_stalls.range=777"],
    "html/test_packages.py": ["leads_to"],
    "html/test_recordings.py": [],
    "html/test_timeline.py": ["magnified"],
    "html/test_view_command.py": ["prints_the_path"],
    "html/test_views.py": ["the_first_view", "zooms", "source_has_times"],
    "html/test_waiting.py": ["follows_the_metric", "just_that_stall", "one_of_its_requests"],
    "importing/test_many_files.py": ["among_good_ones", "counts_twice"],
    "importing/test_perf_data.py": ["agree_with_perf", "never_finalised", "damage_gives"],
    "node/test_demo.py": ["each_kind_of_work"],
    "node/test_family.py": ["each_process", "each_worker", "nobody_escapes"],
    "node/test_from_memory.py": ["each_tier", "builtin", "regular", "commonjs", "webassembly"],
    "node/test_from_memory_settings.py": ["only_reads"],
    "node/test_hard_runs.py": ["a_stuck_regexp"],
    "node/test_interpreter.py": [],
    "node/test_log_gaps.py": [],
    "node/test_official_build.py": [],
    "node/test_positions.py": ["offsets_wrappers"],
    "node/test_preloaded_streams.py": ["whole_loads"],
    "node/test_real_programs.py": [],
    "node/test_routes.py": ["promise_code", "express5", "pool_work", "need_a_command"],
    "node/test_source_maps.py": ["test_tsc"],
    "node/test_true_paths.py": ["test_optimized_code"],
    "node/test_undisturbed.py": ["as_without_us"],
    "node/test_v8_logs.py": ["their_inlined_frames"],
    "numba/test_perf.py": [],
    "numba/test_record.py": ["plain_llvmlite"],
    "pipeline/test_long_runs.py": [],
    "report/test_real_runs.py": [],
    "runtimes/test_any_jit.py": [r"a_buffered_dump.*\[perf"],
    "runtimes/test_cpython.py": ["forks_and_a_kill", "start_lines", "trampoline", "whose_a_file"],
    "runtimes/test_faulty_jit.py": ["is_torn"],
    "runtimes/test_jvm.py": [r"a_killed_jvm.*\[perf"],
    "runtimes/test_wasmtime.py": [r"switched_on.*\[perf"],
    "test_installation.py": ["is_pinned"],
    "tools/test_inject_with_perf.py": ["packed_code"],
}
# The slow cases of other files.
SLOW_CASES = {
    "analysis/test_diff.py": ["a_real_regression", "rarely_called_a_change.*intervals[12]"],
    "api/test_api.py": ["examples_in_the_manual"],
    "demo/test_example_code.py": ["shifted_by_one", "computes?_what_python_does.*aarch64"],
    "emit/test_arena.py": ["stock_perf"],
    "formats/test_cfi.py": ["node_agrees"],
    "importing/test_inputs.py": ["without_end", "scripts_are_nowhere"],
    "report/test_commands.py": ["takes_any_profile", "a_dash_never", "a_closed_pipe", "nan_is_no"],
    "stacks/test_native.py": ["of_gdb.(read|epoll)", "a_deep_stack.*read", "an_ordinary_user"],
    "stacks/test_node.py": ["deep-", "readBuffer", "laterMatch"],
    "symbols/test_demangle.py": ["rust_names"],
    "symbols/test_native.py": ["nm_says_in_node"],
    "symbols/test_source_maps.py": ["original_name_and_line", "those_of_trace_mapping"],
    "test_suite_plugins.py": ["xfail_alone", "skipped_module", "kernel_refuses"],
    "tools/test_check_real_dumps.py": ["cpython", "wasmtime", "the_corpus"],
    "unwind/test_against_gdb.py": ["deep_recursion", "without_libc"],
}

_VERSIONS = {
    "node": re.compile(r"(?:node)?(1[89]|2\d|deno)"),
    "python": re.compile(r"(?:python)?(3\.1\dt?)"),
}
# The oldest that writes a jitdump.
_USUAL_PYTHON = "3.13"


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: left to `make test-all`")


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(items):
    for item in [*filter(_is_slow, items), *_on_other_versions(items)]:
        item.add_marker("exhaustive")


def _is_slow(item):
    file, _, name = item.nodeid.removeprefix("tests/").partition("::")
    if file in SLOW_FILES:
        return not any(re.search(kept, name) for kept in SLOW_FILES[file])
    return any(re.search(slow, name) for slow in SLOW_CASES.get(file, ()))


def _on_other_versions(items):
    cases = defaultdict(list)
    for item in items:
        if hasattr(item, "callspec") and not item.get_closest_marker("exhaustive"):
            for name, value in item.callspec.params.items():
                cases[item.parent, item.originalname, name].append((item, value))
    for values in cases.values():
        for runtime, pattern in _VERSIONS.items():
            versions = _versions(values, pattern)
            if len(set(versions.values())) > 1:
                usual = _USUAL_PYTHON if runtime == "python" else str(machine.usual_node_major())
                kept = usual if usual in versions.values() else next(iter(versions.values()))
                yield from (item for item, version in versions.items() if version != kept)


def _versions(values, pattern):
    """The version of each case that has one. Beside other numbers, 20 is just a number."""
    found = {}
    for item, value in values:
        if isinstance(value, int | str) and (match := pattern.fullmatch(str(value))):
            found[item] = match[1]
        elif isinstance(value, int):
            return {}
    return found
