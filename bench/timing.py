"""Measures the time and memory of commands, and prints Markdown tables for the benchmarks."""

from __future__ import annotations

import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MB = 1_000_000


class Measurement(NamedTuple):
    """A command's wall-clock time and CPU time, and the peak memory of the largest process."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def parse_dbgtest_path(usage: str | None) -> Path:
    """Returns the dbgtest binary named on the command line, or exits with `usage`."""
    if len(sys.argv) != 2:
        sys.exit(usage)
    return Path(sys.argv[1]).resolve()


def find_llvm_tool(name: str, *, is_required: bool = True) -> str:
    """Returns the path of the newest release of the LLVM tool `name`, or `name` for a missing optional tool."""
    for candidate in [*(f"{name}-{version}" for version in range(40, 14, -1)), name]:
        if path := shutil.which(candidate):
            return path
    if not is_required:
        return name
    sys.exit(f"{name} was not found on PATH; run `./dev bench` to install the LLVM tools")


def measure_once(*command: str | Path) -> Measurement:
    """Runs and measures `command`, which must exit with status 0."""
    arguments = [str(argument) for argument in command]
    start_time = time.perf_counter()
    discard_stdout = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawnp(arguments[0], arguments, os.environ, file_actions=discard_stdout)
    _, wait_status, usage = os.wait4(pid, 0)
    if not os.WIFEXITED(wait_status) or os.WEXITSTATUS(wait_status) != 0:
        sys.exit(f"`{' '.join(arguments)}` failed with wait status {wait_status:#x}, so the measurement is invalid")
    return Measurement(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MB)


def compute_median(measurements: Iterable[Measurement]) -> Measurement:
    """Returns the median of each field of `measurements`."""
    return Measurement(*(statistics.median(column) for column in zip(*measurements)))


def measure_median(*command: str | Path, run_count: int = 3) -> Measurement:
    """Runs `command` `run_count` times, and returns the median measurement."""
    return compute_median(measure_once(*command) for _ in range(run_count))


def print_table_header(*headings: str) -> None:
    """Prints the header of a Markdown table."""
    print()
    print_table_row(*headings)
    print("|" + "---|" * len(headings))


def print_table_row(*cells: str) -> None:
    """Prints one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)
