//! Tests GPU support without hardware: real debuggers on mock machines and synthetic core files,
//! and a scripted ROCgdb.

mod debuggers;
mod leases;
mod missing_device;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;

use dbgtest_core::device::{Device, DeviceKind};
use dbgtest_core::environment::Environment;
use dbgtest_core::event::{CaseResult, Verdict};
use dbgtest_core::probe::ProbeCache;
use dbgtest_core::process::Command;
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::session::TargetOrigin;
use dbgtest_core::stop::{BreakpointLocation, SourceLine, Stop, TargetKind};
use dbgtest_core::testing::require_tool;
use dbgtest_core::transcript::Transcript;
use dbgtest_runners::devices::NoDevice;
use dbgtest_runners::registry::DebuggerRegistry;
use dbgtest_runners::testing::{MockGdb, MockSysroot, cuda_cores};
use dbgtest_test_macros::requires_tools;
use walkdir::WalkDir;

use crate::project::{HOST_TEST, Project, RunOutput, get_default_deadline};
use crate::virtual_clock::{self, HungProcess, TIMEOUT_DIRECTIVE};

const MI200: (u32, u64) = (90010, MockSysroot::DEBUGGABLE_CAPABILITY);
const H100: &str = "echo 'GPU-aa, 9.0, Disabled, Default, NVIDIA H100'";

/// A GPU program that also executes the line `@both` on the host, and whose kernel has a host
/// launch stub of the same name.
const PROGRAM: &str = "
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__host__ __device__ int twice(int value) {
  return 2 * value;  // @both
}
__global__ void fill(int *out) {
  int two = twice(1);
  if (out) *out = two;  // @store
}
int main() {
  int two = twice(1);
  fill<<<1, 1>>>(nullptr);  // @launch
  return two - 2;
}
";

/// Returns a test file that contains `directive`, one test per (name, statements) pair in `tests`,
/// and `program`.
fn format_test_file(directive: &str, tests: &[(&str, &str)], program: &str) -> String {
    let mut script = format!("// dbgtest:\n//   {directive}\n");
    for (name, statements) in tests {
        script += &format!("//   test {name}:\n");
        for statement in statements.lines() {
            script += &format!("//     {statement}\n");
        }
    }
    format!("{script}// end\n{program}")
}

/// Creates a project that uses the GPUs and tools of the mock `machine`.
pub fn create_project_for_machine(machine: &MockSysroot) -> Project {
    let mut directories = vec![machine.root().join("bin")];
    directories.extend(Environment::from_current_process().get_search_path());
    let search_path = std::env::join_paths(directories).unwrap();
    create_project_for_gpus(machine).with_env("PATH", search_path)
}

/// Creates a project that uses only the GPUs of the mock `machine`. `PATH` is part of the cache
/// key, so such projects share their probes and their build of the health check.
pub fn create_project_for_gpus(machine: &MockSysroot) -> Project {
    // The values inherited from the host would filter the GPUs of the mock machine.
    Project::new()
        .with_env("DBGTEST_SYSROOT", machine.root())
        .with_env("ROCR_VISIBLE_DEVICES", "0,1")
        .with_env("HIP_VISIBLE_DEVICES", "0,1")
        .with_env("CUDA_VISIBLE_DEVICES", "0,1")
}

fn get_live_cases(run: &RunOutput) -> Vec<&CaseResult> {
    run.cases
        .iter()
        .filter(|case| case.debugger.is_some())
        .collect()
}

fn count_verdicts(run: &RunOutput, verdict: Verdict) -> usize {
    get_live_cases(run)
        .iter()
        .filter(|case| case.verdict == verdict)
        .count()
}

#[track_caller]
fn assert_verdicts(
    run: &RunOutput,
    get_expected_verdict: impl Fn(&str) -> Verdict,
    case_count: usize,
) {
    let cases = get_live_cases(run);
    assert_eq!(cases.len(), case_count, "{}", run.combined_output);
    for case in cases {
        assert_eq!(
            case.verdict,
            get_expected_verdict(&case.name),
            "{}\n{}",
            case.name,
            run.combined_output
        );
    }
}

/// Returns the test file name and the `--toolchain` option for each GPU compiler.
fn get_gpu_toolchains() -> Vec<(&'static str, String)> {
    let mut builds = Vec::new();
    for (compiler, language, file_name) in [
        ("hipcc", "hip", "a.hip"),
        ("nvcc", "cuda", "a.cu"),
        ("clang++", "cuda", "a.cu"),
    ] {
        let compiler_path = require_tool(compiler);
        builds.push((
            file_name,
            format!("--toolchain={language}={}", compiler_path.display()),
        ));
    }
    builds
}

fn create_scripted_rocgdb() -> MockGdb {
    MockGdb::new("GNU gdb (rocm-rel-6.4-43) 15.2")
        .with_default_response("-break-insert*", &[r#"^done,bkpt={number="1"}"#])
}

/// Creates a machine with two GPUs and a scripted ROCgdb that stops one wave at the requested line.
/// The script runs the shell commands `on_launch` at `-exec-run`, with `$gpu` set to the GPU index
/// and `$root` to the root directory of the machine. Each load of a program appends a line to
/// `$root/loads`.
fn create_two_gpu_machine(on_launch: &str) -> MockSysroot {
    let frame =
        r#"frame={addr="0x7000",func="kernel",fullname="FILE",line="LINE",arch="amdgcn:gfx90a"}"#;
    let stop_record =
        format!(r#"*stopped,reason="breakpoint-hit",bkptno="1",{frame},thread-id="2",lane-id="0""#);
    let script = create_scripted_rocgdb()
        .expect_command(
            "-exec-run*",
            &[
                MockGdb::STARTED,
                r#"=thread-created,id="2",group-id="i1""#,
                &stop_record,
            ],
        )
        .expect_command("-exec-continue*", &[MockGdb::RUNNING, MockGdb::EXITED])
        .with_default_response(
            "-thread-info*",
            &[&format!(
                r#"^done,threads=[{{id="2",target-id="Wave (0,0,0)/0",{frame}}}]"#
            )],
        )
        .with_default_response(
            "-lane-info*",
            &[r#"^done,lanes=[{id="0",state="A",target-id="Lane (0,0,0)[0,0,0]"}]"#],
        )
        .with_default_response("*sizeof($exec)*", &[r#"^done,value="64""#])
        .with_default_response(
            "-file-list-shared*",
            &[r#"^done,shared-libraries=[{id="memory://1#offset=0"}]"#],
        )
        .with_default_response(
            "-agent-info",
            &[r#"^done,agents=[{id="1.1",state="A",architecture="gfx90a"}]"#],
        )
        .with_command_hook(&format!(
            r#"gpu=$ROCR_VISIBLE_DEVICES root=$DBGTEST_SYSROOT
case $line in
*-break-insert*) LINE=${{line##* }} FILE=${{line#*--source \"}}; FILE=${{FILE%%\"*}};;
*-file-exec-and-symbols*) echo >> "$root/loads";;
*-exec-run*) {on_launch};;
esac"#
        ));
    let machine = MockSysroot::default().with_amd_gpus(&[MI200; 2]);
    machine.install_tool(
        "rocgdb",
        &script
            .to_shell_script()
            .replace("FILE\",line=\"LINE", "'\"$FILE\"'\",line=\"'\"$LINE\"'"),
    );
    machine
}

fn create_eight_test_project(machine: &MockSysroot) -> Project {
    create_eight_test_project_with_directive(machine, "timeout 60s")
}

fn create_eight_test_project_with_directive(machine: &MockSysroot, directive: &str) -> Project {
    let names: Vec<_> = (0..8).map(|number| format!("t{number}")).collect();
    let test_bodies: Vec<_> = names
        .iter()
        .map(|name| (name.as_str(), "run to gpu @store\ncontinue to exit 0"))
        .collect();
    let project = create_project_for_gpus(machine);
    symlink(
        machine.root().join("bin/rocgdb"),
        project.get_path("rocgdb"),
    )
    .unwrap();
    project.write_file("a.hip", format_test_file(directive, &test_bodies, PROGRAM));
    project
}
