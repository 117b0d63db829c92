"""Measures the rate of an audit on the CPU device, and its memory as the trace grows.

Usage: python3 bench/audit.py DBGTEST
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from timing import measure_once, parse_dbgtest_path, print_table_header, print_table_row

KERNEL_TEST = """\
// dbgtest:
//   audit gpu relax
// end
#include <hip/hip_runtime.h>

struct Particle {
  float position[3];
  float velocity[3];
  int id;
};

__global__ void relax(float *out, int step_count) {
  __shared__ float weights[32];
  int id = threadIdx.x;
  weights[id] = id / 32.0f;
  __syncthreads();
  Particle particle = {{0, 1, 2}, {weights[id], 1, 0}, id};
  for (int step = 0; step < step_count; step++) {
    particle.position[step % 3] += particle.velocity[step % 3];
  }
  out[id] = particle.position[0];
}

int main() {
  float *out;
  if (hipMalloc(&out, 32 * sizeof *out) != hipSuccess) return 2;
  relax<<<1, 32>>>(out, STEP_COUNT);
  return hipDeviceSynchronize() != hipSuccess;
}
"""


def count_values(output_directory: Path) -> int:
    """Returns the number of values that the audits in `output_directory` classified."""
    events = [json.loads(line) for line in (output_directory / "results.jsonl").read_text().splitlines()]
    return sum(sum(event.get("audit", {}).values()) for event in events)


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    print_table_header("Subject", "Iterations", "Values", "Seconds", "CPU seconds", "Values/s", "Largest process, MB")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for step_count in (100, 100_000):
            test = directory / f"relax{step_count}.hip"
            test.write_text(KERNEL_TEST.replace("STEP_COUNT", str(step_count)))
            command: list[str | Path] = [dbgtest, test, "--device=cpu", "--filter=cpu]", "--quiet"]
            command += ["--out", directory / "out", "--cache", directory / "cache"]
            measure_once(*command, "--build-only")
            for debugger in ("gdb", "lldb"):
                measurement = measure_once(*command, "--debugger", debugger)
                value_count = count_values(directory / "out")
                print_table_row(
                    debugger,
                    f"{step_count:,}",
                    f"{value_count:,}",
                    f"{measurement.wall_seconds:.1f}",
                    f"{measurement.cpu_seconds:.1f}",
                    f"{value_count / measurement.wall_seconds:,.0f}",
                    f"{measurement.peak_megabytes:.0f}",
                )


if __name__ == "__main__":
    main()
