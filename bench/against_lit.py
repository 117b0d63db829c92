"""Compares the run times of dbgtest and a tuned lit + FileCheck.

The harnesses run alternately, with the same programs, compiler, debugger and job count.

Usage: python3 bench/against_lit.py DBGTEST
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from lit_suite import JOBS_OPTION, configure_lit
from timing import (
    Measurement,
    compute_median,
    find_llvm_tool,
    measure_once,
    parse_dbgtest_path,
    print_table_header,
    print_table_row,
)
from workload import Workload

ROUND_COUNT = 3
ARCH = "gfx90a"
HIP_COMPILE_COMMAND = f"hipcc -g -O0 --offload-arch={ARCH}"
HIP_OPTIONS = ["--gpu-cc", "hipcc", "--gpu-arch", ARCH, "--device", "none"]

# Each entry is a workload, the target speedup from an empty cache, and the target for a rerun.
SPEEDUP_TARGETS = [
    (Workload("c", 60), 2, 10),
    (Workload("hip", 20), None, 30),
    (Workload("c", 1), None, None),
    (Workload("hip", 1), None, None),
]


def measure_harnesses(dbgtest: Path, workload: Workload, debugger: str, temp_directory: Path) -> list[Measurement]:
    """Returns the median measurements of lit, dbgtest from an empty cache, and a dbgtest rerun."""
    if workload.extension == "hip":
        compile_command = HIP_COMPILE_COMMAND
        options = HIP_OPTIONS.copy()
    else:
        compile_command = f"{find_llvm_tool('clang')} -g -O0"
        options = ["--cc", find_llvm_tool("clang")]
    lit_command = configure_lit(workload.write_tests(temp_directory / "lit", debugger), compile_command)
    dbgtest_suite = workload.write_tests(temp_directory / "dbgtest", "dbgtest")
    cache_directory = temp_directory / "cache"
    options += ["--debugger", find_llvm_tool("lldb") if debugger == "lldb" else debugger, JOBS_OPTION]
    options += ["--cache", str(cache_directory), "--out", str(temp_directory / "out")]

    rounds = []
    for _ in range(ROUND_COUNT if workload.test_count > 1 else 3 * ROUND_COUNT):
        shutil.rmtree(cache_directory, ignore_errors=True)
        lit_run = measure_once(*lit_command)
        cold_run = measure_once(dbgtest, dbgtest_suite, *options)
        rerun = measure_once(dbgtest, dbgtest_suite, *options)
        rounds.append([lit_run, cold_run, rerun])
    return [compute_median(measurements) for measurements in zip(*rounds)]


def benchmark_both_debuggers(dbgtest: Path, temp_directory: Path) -> None:
    """Compares one dbgtest run from an empty cache with a lit run per debugger, and with the compiles alone."""
    workload = Workload("hip", 20)
    lit_seconds = 0.0
    for debugger in ("gdb", "lldb"):
        suite = workload.write_tests(temp_directory / debugger, debugger)
        lit_seconds += measure_once(*configure_lit(suite, HIP_COMPILE_COMMAND)).wall_seconds
    suite = workload.write_tests(temp_directory / "compile", "compile")
    compile_seconds = measure_once(*configure_lit(suite, HIP_COMPILE_COMMAND)).wall_seconds
    suite = workload.write_tests(temp_directory / "dbgtest", "dbgtest")
    options = [
        *HIP_OPTIONS,
        JOBS_OPTION,
        "--cache",
        str(temp_directory / "cache"),
        "--out",
        str(temp_directory / "out"),
    ]
    seconds = measure_once(dbgtest, suite, *options).wall_seconds
    print_table_header("20 HIP tests, both debuggers", "Seconds", "Relative to dbgtest")
    for name, peer_seconds in [("dbgtest, empty cache", seconds), ("lit", lit_seconds), ("Compiles", compile_seconds)]:
        print_table_row(name, f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.2f}×")


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    print_table_header("Tests", "Debugger", "lit, s", "Empty cache, s", "Ratio (target)", "Rerun, s", "Ratio (target)")
    for workload, *targets in SPEEDUP_TARGETS:
        for debugger in ("gdb", "lldb"):
            with tempfile.TemporaryDirectory() as temp_directory:
                lit_run, *dbgtest_runs = measure_harnesses(dbgtest, workload, debugger, Path(temp_directory))
            cells = [f"{workload.test_count} {workload.extension.upper()}", debugger, f"{lit_run.wall_seconds:.2f}"]
            for dbgtest_run, target in zip(dbgtest_runs, targets):
                ratio = f"{lit_run.wall_seconds / dbgtest_run.wall_seconds:.1f}×"
                if target:
                    ratio += f" ({target}×)"
                cells += [f"{dbgtest_run.wall_seconds:.2f}", ratio]
            print_table_row(*cells)
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmark_both_debuggers(dbgtest, Path(temp_directory))


if __name__ == "__main__":
    main()
