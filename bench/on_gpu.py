"""Compares dbgtest and a tuned lit + FileCheck on an NVIDIA GPU, under cuda-gdb.

lit compiles in parallel, and locks the GPU only while cuda-gdb runs.

Usage: python3 bench/on_gpu.py DBGTEST
"""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

from lit_suite import JOBS_OPTION, configure_lit
from timing import measure_once, parse_dbgtest_path, print_table_header, print_table_row

TEST_COUNT = 20

PROGRAM = """\
__global__ void fill(int *out, int factor) {{
  int product = factor * {second};
  int total = product + {addend};  // @stop
  out[threadIdx.x] = total;  // @next
}}

int main() {{
  int *out;
  if (cudaMalloc(&out, 128) != cudaSuccess) return 2;
  fill<<<1, 32>>>(out, {factor});
  return cudaDeviceSynchronize() != cudaSuccess;
}}
"""

SCRIPT = """\
// dbgtest:
//   run to gpu @stop
//   expect factor == {factor}
//   expect product == {product}
//   step over to @next
//   expect total == {total}
//   continue to exit 0
// end
"""

LIT_CHECKS = """\
// RUN: %compile %s -o %t
// RUN: flock %S/gpu.lock cuda-gdb -batch -nx -iex 'set auto-load off' %t -ex 'set breakpoint pending on' \\
// RUN:   -ex 'break t{index}.cu:3' -ex run -ex 'print factor' -ex 'print product' -ex next -ex 'print total' \\
// RUN:   -ex continue | FileCheck %s
// CHECK: $1 = {factor}
// CHECK: $2 = {product}
// CHECK: $3 = {total}
// CHECK: exited normally
"""


def write_tests(directory: Path, checks: str) -> Path:
    """Writes the programs into `directory`, each followed by `checks`, and returns `directory`."""
    directory.mkdir()
    generator = random.Random(1)
    for index in range(TEST_COUNT):
        factor, second, addend = (generator.randrange(2, 1000) for _ in range(3))
        product = factor * second
        text = (PROGRAM + checks).format(
            index=index, factor=factor, second=second, addend=addend, product=product, total=product + addend
        )
        (directory / f"t{index}.cu").write_text(text)
    return directory


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory)
        lit_command = configure_lit(write_tests(root / "lit", LIT_CHECKS), "nvcc -g -G -arch=native")
        command: list[str | Path] = [dbgtest, write_tests(root / "dbgtest", SCRIPT), JOBS_OPTION]
        command += ["--device", "gpu", "--require", "gpu.nvidia", "--debugger", "cuda-gdb"]
        command += ["--cache", root / "cache", "--out", root / "out"]
        lit_seconds = measure_once(*lit_command).wall_seconds
        print_table_header(f"{TEST_COUNT} CUDA tests", "lit, s", "dbgtest, s", "Ratio")
        for name in ("Empty cache", "Rerun"):
            seconds = measure_once(*command).wall_seconds
            print_table_row(name, f"{lit_seconds:.2f}", f"{seconds:.2f}", f"{lit_seconds / seconds:.1f}×")


if __name__ == "__main__":
    main()
