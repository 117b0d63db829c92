"""Measures dbgtest's run time on large suites and on kernel tests.

Usage: python3 bench/scale.py DBGTEST
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from timing import MB, measure_median, measure_once, parse_dbgtest_path, print_table_header, print_table_row
from workload import Workload

BUNDLED_SUITE = Path(__file__).resolve().parent.parent / "gpu-tests"


def measure_excluding_children(*command: str | Path) -> tuple[float, float]:
    """Returns the wall-clock seconds of `command`, and the top-level process's peak MB."""
    start_time = time.perf_counter()
    peak_kibibytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            if match:
                peak_kibibytes = int(match[1])
            time.sleep(0.02)
    if process.returncode != 0:
        raise SystemExit(f"{command[0]} exited with status {process.returncode}, so the measurement is invalid")
    return time.perf_counter() - start_time, peak_kibibytes * 1024 / MB


def benchmark_large_suites(dbgtest: Path) -> None:
    print_table_header(
        "C tests, under GDB", "`check`, s", "`list`, s", "Empty cache, s", "Rerun, s", "Peak MB", "`report`, s"
    )
    for test_count in (1_000, 10_000):
        suite = Workload("c", test_count).write_tests(Path(f"suite-{test_count}"), "dbgtest")
        check_seconds = measure_median(dbgtest, "check", suite, "--debugger", "gdb").wall_seconds
        list_seconds = measure_median(dbgtest, "list", suite, "--debugger", "gdb").wall_seconds
        cold_seconds, cold_megabytes = measure_excluding_children(dbgtest, suite, "--debugger", "gdb")
        rerun_seconds, rerun_megabytes = measure_excluding_children(dbgtest, suite, "--debugger", "gdb")
        report_seconds = measure_median(dbgtest, "report", "--junit", "junit.xml").wall_seconds
        print_table_row(
            f"{test_count:,}",
            *(f"{seconds:.2f}" for seconds in (check_seconds, list_seconds, cold_seconds, rerun_seconds)),
            f"{max(cold_megabytes, rerun_megabytes):.0f}",
            f"{report_seconds:.2f}",
        )


def benchmark_kernels(dbgtest: Path) -> None:
    hello_test = BUNDLED_SUITE / "amd" / "hello.hip"
    workloads: dict[str, list[str | Path]] = {
        "A kernel test on the CPU device, GDB": [hello_test, "--filter", "cpu", "--debugger", "gdb"],
        "A kernel test on the CPU device, LLDB": [hello_test, "--filter", "cpu", "--debugger", "lldb"],
        "A static HIP test, two architectures": [BUNDLED_SUITE / "amd" / "bundles.hip"],
        "A static CUDA test, two architectures": [BUNDLED_SUITE / "nvidia" / "fatbins.cu"],
        "The bundled suite, both debuggers": [BUNDLED_SUITE],
    }
    print_table_header("Workload", "Empty cache, s", "Rerun, s")
    for name, arguments in workloads.items():
        shutil.rmtree("cache", ignore_errors=True)
        cold_run = measure_once(dbgtest, *arguments)
        rerun = measure_median(dbgtest, *arguments)
        print_table_row(name, f"{cold_run.wall_seconds:.2f}", f"{rerun.wall_seconds:.2f}")


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        os.environ["DBGTEST_CACHE"] = "cache"
        benchmark_kernels(dbgtest)
        benchmark_large_suites(dbgtest)


if __name__ == "__main__":
    main()
