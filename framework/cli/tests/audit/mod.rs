//! Tests `dbgtest audit` and the `audit` statements with real compilers and debuggers.

mod errors;
mod faults;

use dbgtest_core::audit::AuditCounts;
use dbgtest_core::event::{CaseResult, Verdict};
use dbgtest_test_macros::requires_tools;

use crate::project::{Project, is_exhaustive_run};

const HOST_SOURCE: &str = r#"#include <stdint.h>
#include <stdlib.h>
struct Point { int x; float y; char name[4]; unsigned flag : 1; };
int total;
__attribute__((noinline)) static int square(int n) {
  int product;
  product = n * n;
  return product;
}
int main(int argc, char **argv) {
  struct Point point = {1, 2.5f, "</p", 1};
  int sizes[3] = {4, 5, 6};
  int *heap = malloc(sizeof(int));
  uintptr_t address = (uintptr_t)heap;
  for (int index = 0; index < 3; index++) {
    total += square(sizes[index] * argc);
    point.y *= 1.5f;
  }
  return total != 77 || !address || !argv;
}
"#;

const KERNEL_SOURCE: &str = r#"#include <hip/hip_runtime.h>
__device__ int twice(int value) {
  return 2 * value;
}
__global__ void scale(int *out) {
  __shared__ int tile[4];
  int id = 100 + threadIdx.x;
  tile[threadIdx.x] = id;
  int ticket = atomicAdd(out, 1);
  if (id % 2) {
    id = twice(id);
  }
  out[1 + ticket] = id;
}
int main() {
  int *out;
  if (hipMalloc(&out, 5 * sizeof(int)) != hipSuccess) return 2;
  if (hipMemset(out, 0, sizeof(int)) != hipSuccess) return 2;
  scale<<<1, 4>>>(out);
  return hipDeviceSynchronize() != hipSuccess;
}
"#;

/// Returns the counts of `variable` on `line` in the audit of `case`.
fn get_cell_counts(case: &CaseResult, line: u32, variable: &str) -> AuditCounts {
    let functions = &case.audit_details.as_ref().unwrap().functions;
    let mut lines = functions.iter().flat_map(|function| &function.lines);
    let cells = &lines.find(|record| record.line == line).unwrap().cells;
    let cell = cells.iter().find(|cell| cell.variable == variable);
    cell.unwrap().counts
}

fn create_counts(matched: u64, indeterminate: u64) -> AuditCounts {
    AuditCounts {
        matched,
        indeterminate,
        ..AuditCounts::default()
    }
}

#[requires_tools("cc", "gdb", "lldb")]
#[test]
fn host_audit_separates_uninitialised_values_and_addresses_from_matches() {
    let project = Project::new();
    project.write_file("a.c", HOST_SOURCE);
    let output = project
        .run_dbgtest(&["audit", "a.c"])
        .assert_verdicts(&[
            ("a.c [gdb, none]", Verdict::Pass),
            ("a.c [lldb, none]", Verdict::Pass),
        ])
        .assert_output_contains("host square")
        .assert_output_contains("coverage: host: read 22 of 22 hits");
    for name in ["a.c [gdb, none]", "a.c [lldb, none]"] {
        let case = output.get_case(name);
        // In the second and third call, the stack still has the previous product.
        assert_eq!(get_cell_counts(case, 7, "product"), create_counts(0, 3));
        assert_eq!(get_cell_counts(case, 8, "product"), create_counts(3, 0));
        assert_eq!(get_cell_counts(case, 11, "point"), create_counts(0, 7));
        assert_eq!(get_cell_counts(case, 12, "point"), create_counts(7, 0));
        assert_eq!(get_cell_counts(case, 16, "total"), create_counts(3, 0));
        assert_eq!(get_cell_counts(case, 19, "heap"), create_counts(0, 1));
    }
    let results = project.read_file("dbgtest-out/results.jsonl");
    assert!(results.contains(r#""audit":{"match":"#), "{results}");
    let page = project.read_file("dbgtest-out/report.html");
    assert!(page.contains("point.y *= 1.5f;") && !page.contains(r#""</p""#));
}

#[requires_tools("gcc", "gdb", "lldb")]
#[test]
fn parameter_of_a_one_line_function_is_compared() {
    let project = Project::new();
    project.write_file(
        "a.c",
        "int square(int n) { return n * n; }\nint main(void) {\n  return square(3) != 9;\n}\n",
    );
    let output = project
        .run_dbgtest(&["audit", "a.c", "--debugger=gdb", "--cc=gcc"])
        .assert_exit_status(0);
    assert_eq!(
        get_cell_counts(output.get_case("a.c [gdb, none]"), 1, "n"),
        create_counts(1, 0)
    );
}

#[requires_tools("cc", "gdb", "lldb")]
#[test]
fn optimised_subject_fails_only_below_min_available() {
    let project = Project::new();
    let script =
        "// dbgtest:\n//   flags \"-O2\"\n//   audit host main\n//   run to exit 0\n// end\n";
    project.write_file("a.c", format!("{HOST_SOURCE}{script}"));
    let arguments = ["a.c", "--debugger=gdb", "--reference-debugger=gdb"];
    let output = project.run_dbgtest(&arguments).assert_exit_status(0);
    let counts = output.get_case("a.c [gdb, none]").audit.unwrap();
    assert!(counts.matched > 0 && counts.optimized_out > 0 && counts.wrong == 0);
    project
        .run_dbgtest(&[&arguments[..], &["--min-available=100"]].concat())
        .assert_exit_status(1)
        .assert_output_contains("which is below --min-available 100");
}

#[requires_tools("g++", "gdb", "lldb")]
#[test]
fn kernel_audit_reads_each_lane_and_detects_dependence_on_lane_order() {
    let project = Project::new();
    project.write_file("a.hip", KERNEL_SOURCE);
    let mut arguments = vec!["audit", "a.hip", "--device=cpu"];
    if !is_exhaustive_run() {
        arguments.push("--debugger=lldb");
    }
    let output = project.run_dbgtest(&arguments).assert_exit_status(0);
    let case = output.get_case("a.hip [lldb, cpu]");
    assert_eq!(get_cell_counts(case, 3, "value"), create_counts(2, 0));
    assert_eq!(get_cell_counts(case, 8, "tile"), create_counts(0, 16));
    assert_eq!(get_cell_counts(case, 9, "tile"), create_counts(16, 0));
    assert_eq!(get_cell_counts(case, 13, "id"), create_counts(4, 0));
    assert_eq!(get_cell_counts(case, 13, "ticket"), create_counts(0, 4));
}

/// GCC gives the unused inner `count` no location, and the dead block no addresses. GDB lists the
/// outer `count` in place of the first, and lists the variables of the second in the whole function.
#[requires_tools("gcc", "gdb", "lldb")]
#[test]
fn variables_without_storage_or_scope_are_not_reported() {
    let project = Project::new();
    let source = "int main(void) {\n  int count = 2;\n  {\n    int count;\n    int inner = 1;\n    \
                  if (inner) return 0;\n  }\n  return count;\n  {\n    static int dead = 3;\n    \
                  return dead;\n  }\n}\n";
    project.write_file("a.c", source);
    project
        .run_dbgtest(&["audit", "a.c", "--cc=gcc", "--debugger=lldb"])
        .assert_verdicts(&[("a.c [lldb, none]", Verdict::Pass)]);
}
