//! Replays recorded runs of the vendors' debuggers through the real runner. `docs/architecture.md` describes how to
//! record one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use dbgtest_core::event::{CaseResult, Verdict};
use dbgtest_core::process::{Command, quote_shell_argument};
use dbgtest_core::testing::require_python;
use dbgtest_runners::testing::MockSysroot;
use dbgtest_test_macros::requires_tools;
use serde::Deserialize;

use crate::gpus;
use crate::project::{Project, RunOutput, get_default_deadline, is_exhaustive_run};

/// Only `start until` runs the program outside the debugger. The stub then prints the recorded output and waits.
const PROGRAM_STUB: &str = r#"#include <stdlib.h>
#include <unistd.h>
__attribute__((weak)) const char __hip_fatbin[1];
__attribute__((constructor(101))) static void replay_output(void) {
  if (system("cat \"$RECORDED_CASE/output.txt\"") == 0) pause();
}
"#;

/// Replaces the recorded gfx942, which older compilers reject. The device code never runs, so the
/// wrapper compiles only the host code of the suite's sources, unless the link needs device code.
const HIPCC_WRAPPER: &str = r#"for argument; do
  shift
  case $argument in
    --offload-arch=gfx942*) set -- "$@" --offload-arch=gfx90a ;;
    *) set -- "$@" "$argument" ;;
  esac
done
case $* in *-fgpu-rdc*) ;; */suite/*.hip*) set -- --cuda-host-only "$@" ;; esac
exec hipcc "$@""#;

/// The test files whose cases replay in a run that is not exhaustive.
const SAMPLED_FILES: [&str; 5] = [
    "errors.hip",
    "hello.hip",
    "faults.hip",
    "lanes.hip",
    "steps.hip",
];

const ROCGDB_BANNER: &str = "GNU gdb (GDB) 16.3\ninfo lanes -- Display lanes";
const HIP_LANGUAGE: &str = "The current source language is \"hip\".";

/// An entry of a recording's `cases.json`.
#[derive(Deserialize)]
struct RecordedCase {
    name: String,
    verdict: Verdict,
    message: Option<String>,
    directory: String,
}

/// A project that replays ROCgdb's recordings on a mock machine with the recorded GPU.
///
/// The environment is part of the cache key, so the variables are constant and name symbolic
/// links. Each program is then compiled once for all cases and recordings.
struct ReplayFixture {
    project: Project,
    cases: Vec<RecordedCase>,
    _machine: MockSysroot,
}

fn get_recordings_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("framework/cli/tests/recordings")
}

impl ReplayFixture {
    fn new(banner: &str) -> Self {
        let machine =
            MockSysroot::default().with_amd_gpus(&[(90402, MockSysroot::DEBUGGABLE_CAPABILITY)]);
        let project = gpus::create_project_for_gpus(&machine)
            .with_env("RECORDED_BANNER", banner)
            .with_env("DBGTEST_GPU_CC", "./compile");
        let python = quote_shell_argument(require_python());
        let replayer = quote_shell_argument(get_recordings_directory().join("replay_gdb.py"));
        project.write_script("replay", &format!("exec {python} -IS {replayer} \"$@\""));
        project.write_script("compile", HIPCC_WRAPPER);
        project.write_file("stub.c", PROGRAM_STUB);
        let fixture = Self {
            project,
            cases: Vec::new(),
            _machine: machine,
        };
        fixture.run_tool(Command::new("cc").args(["-c", "-fPIC", "stub.c"]));
        fixture
    }

    fn run_tool(&self, command: Command) {
        let output = command
            .with_current_dir(self.project.get_path(""))
            .run(&get_default_deadline())
            .unwrap();
        assert!(output.status.success(), "{}", output.stderr);
    }

    /// Replaces the current recording with the archive `archive_name`.
    fn load_recording(&mut self, archive_name: &str) {
        let archive_path = get_recordings_directory().join(archive_name);
        self.run_tool(Command::new("rm").args(["-rf", "cases", "suite"]));
        self.run_tool(Command::new("tar").arg("-xf").arg(archive_path));
        self.cases = serde_json::from_str(&self.project.read_file("cases.json")).unwrap();
    }

    fn find_case(&self, name_prefix: &str) -> &RecordedCase {
        self.cases
            .iter()
            .find(|case| case.name.starts_with(name_prefix))
            .expect(name_prefix)
    }

    /// Points the symbolic link `link_name` at the directory of `case`, and returns the link's path.
    fn link_case(&self, link_name: &str, case: &RecordedCase) -> PathBuf {
        let link_path = self.project.get_path(link_name);
        if link_path.is_symlink() {
            fs::remove_file(&link_path).unwrap();
        }
        symlink(&case.directory, &link_path).unwrap();
        link_path
    }

    fn replay_case(&self, case: &RecordedCase) -> RunOutput {
        let project = &self.project;
        let filter = format!("--filter=^{}$", regex::escape(&case.name));
        let stub = format!(
            "--link-flags={}",
            quote_shell_argument(project.get_path("stub.o"))
        );
        let health_case = self.find_case("health/kernel.hip");
        let command = project
            .create_command(&[
                "--suite=suite",
                "--debugger=./replay",
                "--device=gpu",
                &filter,
                &stub,
            ])
            .env("RECORDED_SOURCES", project.get_path("suite"))
            .env("RECORDED_CASE", self.link_case("current-case", case))
            .env(
                "RECORDED_HEALTH",
                self.link_case("health-case", health_case),
            );
        project.run_command(&command)
    }

    /// Asserts that each case replays with its recorded verdict and message.
    fn assert_replays(&self) {
        let mut differences = Vec::new();
        for case in &self.cases {
            let is_sampled = SAMPLED_FILES.iter().any(|file| case.name.contains(file));
            if !is_sampled && !is_exhaustive_run() {
                continue;
            }
            let run = self.replay_case(case);
            let is_same = |actual: &CaseResult| {
                actual.verdict == case.verdict && actual.message == case.message
            };
            if !matches!(&run.cases[..], [actual] if is_same(actual)) {
                differences.push(format!(
                    "expected {:?} {:?}, got:\n{}",
                    case.verdict, case.message, run.combined_output
                ));
            }
        }
        assert!(
            self.cases.len() >= 20,
            "the recording has only {} cases",
            self.cases.len()
        );
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }

    #[track_caller]
    fn assert_recorded(&self, name_prefix: &str, verdict: Verdict, message_part: &str) {
        let case = self.find_case(name_prefix);
        assert_eq!(case.verdict, verdict, "{}", case.name);
        assert!(
            case.message
                .as_deref()
                .unwrap_or_default()
                .contains(message_part),
            "{:?}",
            case.message
        );
    }
}

#[requires_tools("hipcc", "python3", "cc")]
#[test]
fn rocgdb_recordings_replay() {
    let mut fixture = ReplayFixture::new(&format!("{ROCGDB_BANNER}\n{HIP_LANGUAGE}"));
    let mut archive_names = vec!["rocgdb-16.3-gfx942.tar.xz"];
    if is_exhaustive_run() {
        archive_names.push("rocgdb-18.1-gfx942.tar.xz");
    }
    for archive_name in archive_names {
        fixture.load_recording(archive_name);
        // These cases must not pass in any recording.
        for test in [
            "gpu_condition",
            "gpu_condition_valid_on_host",
            "gpu_condition_set_late",
            "host_condition",
        ] {
            let name_prefix = format!("errors.hip::{test}{{");
            fixture.assert_recorded(&name_prefix, Verdict::Fail, "is invalid in the");
        }
        fixture.assert_recorded(
            "errors.hip::other_address_space",
            Verdict::Fail,
            "points into private_lane memory",
        );
        fixture.assert_recorded(
            "errors.hip::watch_shared",
            Verdict::Skip,
            "no hardware watchpoint",
        );
        fixture.assert_replays();
    }
}

#[requires_tools("hipcc", "python3", "cc")]
#[test]
fn rocgdb_without_hip_language_skips_built_in_variables() {
    let mut fixture = ReplayFixture::new(ROCGDB_BANNER);
    fixture.load_recording("rocgdb-16.3-gfx942.tar.xz");
    for (name, expected) in [
        (
            "common/gpu/conditions.hip::built_in_variable",
            Verdict::Skip,
        ),
        ("common/gpu/lanes.hip::sampled", Verdict::Skip),
        (
            "common/gpu/conditions.hip::two_lanes_of_one_wave",
            Verdict::Pass,
        ),
    ] {
        let run = fixture.replay_case(fixture.find_case(name));
        assert_eq!(run.cases[0].verdict, expected, "{}", run.combined_output);
        assert_eq!(
            run.combined_output.contains("has no HIP language"),
            expected == Verdict::Skip,
            "{}",
            run.combined_output
        );
    }
}
