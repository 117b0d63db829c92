"""Generates small programs from a seed, as dbgtest tests and as equivalent lit tests."""

import random
from pathlib import Path
from typing import NamedTuple

C_BODY = """\
static int inner{index}(int first, int second) {{
  int product = first * second;
  int total = product + {addend};  // @stop
  return total;  // @next
}}

static int middle{index}(int first) {{ return inner{index}(first, {second}) + 1; }}

static int outer{index}(void) {{ return middle{index}({first}) + 1; }}

int main(void) {{
{launch}  return outer{index}() != {result};
}}
"""

KERNEL = """\
#include <hip/hip_runtime.h>

__global__ void fill{index}(int *out) {{ out[threadIdx.x] = threadIdx.x * {first} + {second}; }}

"""

LAUNCH = """\
  int *out;
  if (hipMalloc(&out, 256) == hipSuccess) fill{index}<<<1, 64>>>(out);
"""

SCRIPT = """\
// dbgtest:
//   run to host @stop
//   expect first == {first}
//   expect second == {second}
//   expect product == {product}
//   expect backtrace == [inner{index}, middle{index}, outer{index}, main]
//   step over to @next
//   expect total == {total}
//   continue to exit 0
// end
"""

GDB_CHECKS = """\
// RUN: %compile %s -o %t
// RUN: %gdb %t -ex 'target remote | gdbserver - %t' -ex 'break {line}' -ex continue -ex 'print first' \\
// RUN:   -ex 'print second' -ex 'print product' -ex backtrace -ex next -ex 'print total' -ex continue | FileCheck %s
// CHECK: $1 = {first}
// CHECK: $2 = {second}
// CHECK: $3 = {product}
// CHECK: #0 {{{{.*}}}}inner{index}
// CHECK: #1 {{{{.*}}}}middle{index}
// CHECK: #2 {{{{.*}}}}outer{index}
// CHECK: #3 {{{{.*}}}}main
// CHECK: $4 = {total}
// CHECK: exited normally
"""

LLDB_CHECKS = """\
// RUN: %compile %s -o %t
// RUN: %lldb %t -o 'breakpoint set -f %s -l {line}' -o run -o 'frame variable first second product' -o bt \\
// RUN:   -o next -o 'frame variable total' -o continue | FileCheck %s
// CHECK: (int) first = {first}
// CHECK: (int) second = {second}
// CHECK: (int) product = {product}
// CHECK: frame #0: {{{{.*}}}}inner{index}
// CHECK: frame #1: {{{{.*}}}}middle{index}
// CHECK: frame #2: {{{{.*}}}}outer{index}
// CHECK: frame #3: {{{{.*}}}}main
// CHECK: (int) total = {total}
// CHECK: exited with status = 0
"""

CHECKS_BY_HARNESS = {
    "dbgtest": SCRIPT,
    "compile": "// RUN: %compile %s -o %t\n",
    "gdb": GDB_CHECKS,
    "lldb": LLDB_CHECKS,
}


class Workload(NamedTuple):
    """A set of `test_count` distinct programs whose source files end in `extension`."""

    extension: str
    test_count: int
    seed: int = 1

    def write_tests(self, directory: Path, harness: str) -> Path:
        """Writes the tests into `directory`, and returns `directory`.

        `harness` is "dbgtest", the name of the debugger that lit runs, or "compile" if lit only compiles.
        """
        directory.mkdir(parents=True)
        generator = random.Random(self.seed)
        for index in range(self.test_count):
            first = generator.randrange(2, 1000)
            second = generator.randrange(2, 1000)
            addend = generator.randrange(2, 1000)
            total = first * second + addend
            values = {
                "index": index,
                "first": first,
                "second": second,
                "addend": addend,
                "product": first * second,
                "total": total,
                "result": total + 2,
            }
            if self.extension == "hip":
                program = KERNEL.format(**values) + C_BODY.format(launch=LAUNCH.format(**values), **values)
            else:
                program = C_BODY.format(launch="", **values)
            stop_line = program[: program.index("@stop")].count("\n") + 1
            checks = CHECKS_BY_HARNESS[harness].format(line=stop_line, **values)
            (directory / f"t{index}.{self.extension}").write_text(program + checks)
        return directory
