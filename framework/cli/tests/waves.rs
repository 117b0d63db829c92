//! Tests stops on the CPU device under real debuggers. The files in `waves/` contain the
//! assertions.

use std::path::Path;

use dbgtest_core::event::Verdict;
use dbgtest_core::testing::require_tool;
use dbgtest_test_macros::requires_tools;

use crate::project::{Project, RunOutput};

/// Options that exclude the cases that require a GPU compiler.
const CPU_CASE_OPTIONS: [&str; 4] = ["--device", "cpu", "--filter", r"cpu\]$"];

fn assert_files_pass(debugger: &str, compiler: &str, wave_size: &str, files: &[(&str, usize)]) {
    let compiler = require_tool(compiler);
    let test_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("framework/cli/tests/waves");
    let project = Project::new();
    let options = [
        "--debugger",
        debugger,
        "--cxx",
        compiler.to_str().unwrap(),
        "--cpu-wave-size",
        wave_size,
    ];
    let command = project
        .create_command(&options)
        .args(CPU_CASE_OPTIONS)
        .args(files.iter().map(|(name, _)| test_directory.join(name)));
    let RunOutput {
        cases,
        combined_output: text,
        ..
    } = project.run_command(&command).assert_exit_status(0);
    let pass_count = cases
        .iter()
        .filter(|case| case.verdict == Verdict::Pass)
        .count();
    assert_eq!(
        pass_count,
        files
            .iter()
            .map(|(_, test_count)| test_count)
            .sum::<usize>(),
        "{text}"
    );
}

/// The name and test count of each file whose result depends on the generated code.
const COMPILER_DEPENDENT_FILES: &[(&str, usize)] = &[("steps.hip", 10), ("optimised.hip", 2)];
const COMPILER_INDEPENDENT_FILES: &[(&str, usize)] = &[
    ("stops.hip", 9),
    ("faults.hip", 10),
    ("lifecycle.hip", 5),
    ("modules.hip", 2),
    ("resident.hip", 9),
];

#[requires_tools("gdb", "g++")]
#[test]
fn gdb_stops_waves_built_by_gcc() {
    assert_files_pass(
        "gdb",
        "g++",
        "64",
        &[
            COMPILER_DEPENDENT_FILES,
            COMPILER_INDEPENDENT_FILES,
            &[("processes.hip", 1)],
        ]
        .concat(),
    );
}

#[requires_tools("gdb", "clang++")]
#[test]
fn gdb_stops_waves_built_by_clang() {
    assert_files_pass("gdb", "clang++", "32", COMPILER_DEPENDENT_FILES);
}

#[requires_tools("lldb", "g++")]
#[test]
fn lldb_stops_waves_built_by_gcc() {
    assert_files_pass("lldb", "g++", "64", COMPILER_DEPENDENT_FILES);
}

#[requires_tools("lldb", "clang++")]
#[test]
fn lldb_stops_waves_built_by_clang() {
    assert_files_pass(
        "lldb",
        "clang++",
        "32",
        &[COMPILER_DEPENDENT_FILES, COMPILER_INDEPENDENT_FILES].concat(),
    );
}

#[requires_tools("gdb", "lldb", "g++")]
#[test]
fn each_wave_size_gives_same_verdict_and_reports_missing_wave() {
    let debugger = "gdb";
    let project = Project::new();
    project.write_file(
        "a.hip",
        "// dbgtest:
//   test all_lanes:
//     for each of 96 lanes reaching gpu @all:
//       expect id == $thread.x
//     expect waves visited == ceil_div(96, $wave_size)
//   test wave_missing:
//     for each of 96 lanes reaching gpu @some:
//       expect id == $thread.x
// end
__global__ void fill(int *out) {
  int id = threadIdx.x;
  out[id] = 1;  // @all
  if (id < 64)
    out[id] = 2;  // @some
}
int main() {
  int *out;
  hipMalloc(&out, 96 * sizeof *out);
  fill<<<1, 96>>>(out);
  return hipDeviceSynchronize();
}
",
    );
    for (wave_size, wave_index) in [("32", 2), ("64", 1)] {
        let command = project
            .create_command(&[
                "a.hip",
                "--debugger",
                debugger,
                "--cpu-wave-size",
                wave_size,
            ])
            .args(CPU_CASE_OPTIONS);
        let run = project
            .run_command(&command)
            .assert_exit_status(1)
            .assert_output_contains("only 64 of 96 lanes arrived");
        let run = run.assert_output_contains(&format!(
            "missing: block(0) wave {wave_index} thread(64) to thread(95)"
        ));
        assert_eq!(
            run.get_case(&format!("a.hip::all_lanes [{debugger}, cpu]"))
                .verdict,
            Verdict::Pass,
            "{}",
            run.combined_output
        );
    }
}

#[requires_tools("gdb", "lldb", "g++")]
#[test]
fn unreachable_or_unsupported_gpu_stop_never_passes() {
    let debugger = "gdb";
    let project = Project::new();
    project.write_file(
        "a.hip",
        "// dbgtest:
//   test inactive_lane:
//     run to gpu @odd
//     focus thread(2)
//     expect threadIdx.x == 2
//   test host_line:
//     run to gpu @launch
//   test kernel_line:
//     run to host @odd
//   test call_in_condition:
//     run to gpu @odd if \"sizeof(out) && abs(*out) >= 0\"
//   test misaligned:
//     run to gpu fault misaligned
//   test global_as_shared:
//     run to gpu @odd
//     set memory shared i32 at \"out\" = 1
//   test private_as_global:
//     run to gpu @odd
//     expect memory global u64 at \"&out\" != 0
// end
__global__ void odd(int *out) {
  if (threadIdx.x % 2)
    *out = 1;  // @odd
}
int main() {
  int *out;
  hipMalloc(&out, sizeof *out);
  odd<<<1, 4>>>(out);  // @launch
}
",
    );
    let run = project
        .run_command(
            &project
                .create_command(&["a.hip", "--debugger", debugger])
                .args(CPU_CASE_OPTIONS),
        )
        .assert_exit_status(1);
    for (test_name, verdict, expected_message) in [
        (
            "inactive_lane",
            Verdict::Fail,
            "not among the stopped lanes",
        ),
        (
            "global_as_shared",
            Verdict::Fail,
            "`out` points into global memory",
        ),
        (
            "private_as_global",
            Verdict::Fail,
            "`&out` points into private memory",
        ),
        ("host_line", Verdict::Fail, "exit"),
        ("kernel_line", Verdict::Fail, "exit"),
        ("call_in_condition", Verdict::Error, "cannot call `abs`"),
        (
            "misaligned",
            Verdict::Skip,
            "does not fault on a misaligned access",
        ),
    ] {
        let case = run.get_case(&format!("a.hip::{test_name} [{debugger}, cpu]"));
        assert!(
            case.verdict == verdict && case.message.as_ref().unwrap().contains(expected_message),
            "{}",
            run.combined_output
        );
    }
}
