//! The events of a run, which are the lines of `results.jsonl` and the only input of reporters.
//!
//! Every later release must be able to read the events. A new field therefore has a default, and
//! readers ignore unknown fields and events. Any other change increments [`FORMAT_VERSION`].

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::audit::{AuditCounts, AuditDetails};
use crate::diagnostic::Location;
use crate::lane::Lane;
use crate::session::TargetOrigin;
use crate::tool::Tool;

/// The version of the results format that this release writes.
pub const FORMAT_VERSION: u32 = 1;

/// The suffix of the variant name in the name of a device-code case.
pub const DEVICE_CODE_SUFFIX: &str = " (device code)";

/// An event of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    /// The run was planned. Always the first event.
    Start(Box<RunStart>),
    /// A case finished.
    Case(Box<CaseResult>),
    /// The run ended. A log without this event is truncated.
    End(RunEnd),
}

/// The plan and the tools of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    /// The version of the results format.
    pub format: u32,
    /// The version of dbgtest.
    pub dbgtest: String,
    /// The start time in seconds since the Unix epoch.
    #[serde(rename = "started")]
    pub start_time: u64,
    /// The host platform, in the form `ARCH-OS`.
    pub platform: String,
    /// The compilers, debuggers and servers in use.
    pub tools: Vec<ToolUse>,
    /// Notes that affect the interpretation of the results, such as a missing debug server.
    pub notes: Vec<String>,
    /// The number of cases that the run will report.
    #[serde(rename = "cases")]
    pub case_count: usize,
    /// The number of cases that `--filter` or `--rerun-failed` excluded.
    #[serde(default)]
    pub filtered_out: usize,
    /// The shard, or `None` if the run covers the whole plan.
    pub shard: Option<Shard>,
    /// Whether `flaky` counts as a pass, as with `--retries`.
    pub allow_flaky: bool,
    /// Whether the run only populates the cache. A built case is a `skip` at [`Stage::Build`].
    #[serde(default)]
    pub build_only: bool,
    /// The unmet requirement, such as a missing debugger, that fails the run despite any passes.
    #[serde(default, rename = "unmet", skip_serializing_if = "Option::is_none")]
    pub unmet_requirement: Option<String>,
    /// The input runs, if this run is the result of a merge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<MergedRun>,
}

/// An input run of merged results.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergedRun {
    /// The output directory, as passed to `merge`.
    #[serde(rename = "folder")]
    pub output_directory: String,
    /// A digest of the results, which identifies copies of the same run.
    pub digest: String,
    /// The run's shard, until all shards of the job have been merged.
    pub shard: Option<Shard>,
    /// Whether the run completed.
    pub complete: bool,
}

/// A tool and the tool's role in the run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolUse {
    /// A language's name, `debugger` or `server`.
    pub role: String,
    /// The name, version and path of the tool.
    #[serde(flatten)]
    pub tool: Tool,
}

/// The position of a run in a set of runs that partition one test plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The one-based index of the shard.
    pub index: u32,
    /// The number of shards.
    pub count: u32,
    /// A digest of the names of all tests, which is equal for all shards of a job.
    pub suite: String,
    /// A digest of the tests' files. Results of release 0.1.0 lack this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<String>,
    /// The total number of cases in all shards, as planned on this host.
    pub planned: usize,
}

/// The final event of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    /// The wall time of the run, in seconds.
    pub seconds: f64,
    /// Whether a signal aborted the run.
    pub interrupted: bool,
}

/// The outcome of one case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    /// The unique, stable name, such as `amd/hello.hip::store [gdb, cpu]`.
    pub name: String,
    /// The test file's path relative to the suite root.
    pub test: String,
    /// The debugger, or `None` for a static case.
    pub debugger: Option<String>,
    /// `cpu`, `none` or an architecture, or `None` for a static case.
    pub device: Option<String>,
    /// The verdict of the case.
    pub verdict: Verdict,
    /// The stage that failed, if any.
    pub stage: Option<Stage>,
    /// The failure message, or the reason for a skip or an expected failure.
    pub message: Option<String>,
    /// The wall time of the case, in seconds.
    pub seconds: f64,
    /// The origin of the GPU target, if the case had a GPU target.
    pub gpu_target: Option<TargetOrigin>,
    /// The location of the statement that `message` refers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Additional explanations, such as `help: …` and `debug info: …`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The lanes of the lane loop that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lanes: Vec<LaneResult>,
    /// The directory of the case's artifacts, relative to the output directory.
    #[serde(default, rename = "evidence", skip_serializing_if = "Option::is_none")]
    pub artifact_directory: Option<String>,
    /// The number of statements that `on` blocks omitted from the case, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted_statements: Option<NonZeroUsize>,
    /// The number of values in each class, if the case is an audit that completed its traces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<AuditCounts>,
    /// The results of the audit by function, line and variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit_details: Option<Box<AuditDetails>>,
    /// The structured form of data in `name` and `message`. Results of release 0.1.0 lack this
    /// field; [`CaseResult::get_details`] handles both forms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<CaseDetails>,
}

/// The data of a [`CaseResult`] that selection and known-failure files use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaseDetails {
    /// The name of the test variant, such as `amd/hello.hip::store{N=4}`.
    pub variant_name: String,
    /// The case name without the debugger and the device, which is equal on every host.
    pub portable_name: String,
    /// The case name without a repetition number or a merge label.
    pub planned_name: String,
    /// Whether `--fail-fast` skipped the case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped_by_fail_fast: bool,
    /// The reason of the known-failure entry that applied to the case, if the case passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obsolete_known_failure: Option<String>,
}

impl CaseResult {
    /// Returns the name without the debugger and the device, which is equal on every host.
    pub fn get_portable_name(&self) -> &str {
        match &self.details {
            Some(details) => &details.portable_name,
            None => strip_configuration(&self.name),
        }
    }

    /// Returns `details`, or the equivalent for a result of release 0.1.0.
    pub fn get_details(&self) -> CaseDetails {
        match &self.details {
            Some(details) => details.clone(),
            None => self.parse_legacy_details(),
        }
    }

    /// Recovers the details from the name and the message that release 0.1.0 wrote. The string
    /// literals belong to that release's format, and must not follow changes to current messages.
    fn parse_legacy_details(&self) -> CaseDetails {
        const FAIL_FAST_MESSAGE: &str = "an earlier case failed, and --fail-fast was given";
        const XPASS_PREFIX: &str = "passed, but is a known failure: ";
        let portable_name = strip_configuration(&self.name);
        let is_static = self.name[portable_name.len()..].starts_with(" [static");
        let planned_name = match (&self.debugger, &self.device) {
            (Some(debugger), Some(device)) => format!("{portable_name} [{debugger}, {device}]"),
            _ if is_static => format!("{portable_name} [static]"),
            _ => self.name.clone(),
        };
        let message = self.message.as_deref().unwrap_or_default();
        CaseDetails {
            variant_name: parse_variant_name(&self.name).to_owned(),
            portable_name: portable_name.to_owned(),
            planned_name,
            skipped_by_fail_fast: message == FAIL_FAST_MESSAGE,
            obsolete_known_failure: message.strip_prefix(XPASS_PREFIX).map(String::from),
        }
    }
}

/// Returns the variant name in `case_name`, which comes from a user's file or from release 0.1.0.
pub fn parse_variant_name(case_name: &str) -> &str {
    let portable_name = strip_configuration(case_name);
    portable_name
        .strip_suffix(DEVICE_CODE_SUFFIX)
        .unwrap_or(portable_name)
}

/// Removes the bracketed suffix from `case_name`.
fn strip_configuration(case_name: &str) -> &str {
    match case_name.rsplit_once(" [") {
        Some((portable_name, suffix)) if suffix.ends_with(']') => portable_name,
        _ => case_name,
    }
}

/// The diagnostic files of a case. The output directory stores the files, and records the
/// subdirectory in the [`CaseResult`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Artifacts {
    /// The name and contents of each file. A file whose name ends in `.sh` is made executable.
    pub files: Vec<(String, String)>,
}

impl Artifacts {
    /// The contents of the file that contains the result's location.
    pub const SOURCE: &str = "source.txt";
    /// The build commands and the compilers' output.
    pub const BUILD: &str = "build.txt";
    /// The commands sent to the debugger, and the responses.
    pub const TRANSCRIPT: &str = "transcript.txt";
    /// The program's output.
    pub const OUTPUT: &str = "output.txt";
    /// The script that starts an interactive debugger at the failing statement.
    pub const REPLAY: &str = "replay.sh";

    /// Adds the file `name` with `contents`.
    pub fn add_file(&mut self, name: &str, contents: String) {
        self.files.push((name.to_owned(), contents));
    }

    /// Returns the contents of the file `name`.
    pub fn get_file(&self, name: &str) -> Option<&str> {
        let (_, contents) = self.files.iter().find(|(file_name, _)| file_name == name)?;
        Some(contents)
    }
}

/// The result of a lane loop for one lane.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneResult {
    /// The coordinates of the lane.
    pub lane: Lane,
    /// The outcome of the lane's checks.
    pub outcome: LaneOutcome,
}

/// The outcome of one lane's checks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LaneOutcome {
    /// Every check passed.
    Pass,
    /// A check failed; the payload is the failure message.
    Fail(String),
    /// The lane did not hit the breakpoint.
    Missing,
}

/// The verdict of a case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every check passed.
    Pass,
    /// A check failed as expected.
    Xfail,
    /// The case did not run.
    Skip,
    /// The case failed, and then passed on a retry.
    Flaky,
    /// A check that was expected to fail passed.
    Xpass,
    /// A check or the build failed.
    Fail,
    /// The case exceeded the timeout.
    Timeout,
    /// The debugger or the debug server terminated unexpectedly.
    Crash,
    /// The test is malformed, or dbgtest could not run the test.
    Error,
}

impl Verdict {
    /// Returns the serialized name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Xfail => "xfail",
            Self::Skip => "skip",
            Self::Flaky => "flaky",
            Self::Xpass => "xpass",
            Self::Fail => "fail",
            Self::Timeout => "timeout",
            Self::Crash => "crash",
            Self::Error => "error",
        }
    }

    /// Returns whether the verdict fails the run.
    pub fn is_failure(self, allow_flaky: bool) -> bool {
        match self {
            Self::Pass | Self::Xfail | Self::Skip => false,
            Self::Flaky => !allow_flaky,
            Self::Xpass | Self::Fail | Self::Timeout | Self::Crash | Self::Error => true,
        }
    }
}

/// The stage at which a case failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Parsing the test.
    Parse,
    /// Compiling or linking.
    Build,
    /// A check of the debug info.
    DebugInfo,
    /// Starting the program.
    Launch,
    /// Stopping at the requested location.
    Breakpoint,
    /// Inspecting the GPU target or the lanes.
    Target,
    /// Reading or comparing a value.
    Value,
    /// The program's exit.
    Exit,
    /// Communicating with the debugger or the debug server.
    Debugger,
}

impl Stage {
    /// Returns the serialized name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Parse => "parse",
            Self::Build => "build",
            Self::DebugInfo => "debug-info",
            Self::Launch => "launch",
            Self::Breakpoint => "breakpoint",
            Self::Target => "target",
            Self::Value => "value",
            Self::Exit => "exit",
            Self::Debugger => "debugger",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_details_parses_result_of_release_0_1_0() {
        let line = r#"{"name": "a.hip (device code) [static, run 2]", "test": "a.hip",
            "verdict": "xpass", "message": "passed, but is a known failure: bug", "seconds": 1}"#;
        let result: CaseResult = serde_json::from_str(line).unwrap();
        let expected = CaseDetails {
            variant_name: "a.hip".into(),
            portable_name: "a.hip (device code)".into(),
            planned_name: "a.hip (device code) [static]".into(),
            skipped_by_fail_fast: false,
            obsolete_known_failure: Some("bug".into()),
        };
        assert_eq!(result.get_details(), expected);
    }
}
