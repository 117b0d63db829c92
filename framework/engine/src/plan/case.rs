//! Defines a case: one test in one language, under one debugger on one device.

use std::num::NonZeroUsize;
use std::sync::Arc;

use dbgtest_core::event::{CaseDetails, CaseResult, DEVICE_CODE_SUFFIX, Stage, Verdict};
use dbgtest_core::features::Features;

use crate::build::Program;
use crate::detect::TargetConfig;
use crate::outcome::Outcome;
use crate::suite::{LoadedTest, TestFile};

/// The debugger name of a case that has no debugger.
const NO_DEBUGGER: &str = "none";

/// The unit of a run that receives a verdict.
#[derive(Clone)]
pub struct Case {
    /// The machine-independent name of the test variant, such as `amd/hello.hip::store`.
    pub variant_name: String,
    /// Distinguishes the cases of one variant.
    pub kind: CaseKind,
    /// The one-based repetition number.
    pub repetition: u32,
    /// The file that contains the test.
    pub file: Arc<TestFile>,
    /// The index of the test in `file.tests`.
    pub(crate) test_index: usize,
    /// The features of the compiler, debugger, device and host.
    pub features: Features,
    /// The action that produces the verdict.
    pub action: CaseAction,
}

/// Distinguishes the cases of one test variant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CaseKind {
    /// Represents a whole malformed file.
    File,
    /// A static test.
    Static,
    /// The implicit static check of a live GPU test.
    DeviceCode,
    /// A live test.
    Live {
        /// The debugger's name.
        debugger: String,
        /// The device's name.
        device: String,
    },
    /// Replaces the live cases of a test whose GPU is absent or unusable.
    NoGpu,
    /// Replaces the live cases on the named device, for which no debugger was found.
    NoDebugger(String),
    /// Only a build: for the named device, or with the native toolchains for `None`.
    Build(Option<String>),
}

impl CaseKind {
    /// Returns the debugger name and the device name of a live case or a placeholder.
    pub fn get_target_names(&self) -> Option<(&str, &str)> {
        match self {
            Self::Live { debugger, device } => Some((debugger, device)),
            Self::NoGpu => Some((NO_DEBUGGER, "gpu")),
            Self::NoDebugger(device) => Some((NO_DEBUGGER, device)),
            Self::File | Self::Static | Self::DeviceCode | Self::Build(_) => None,
        }
    }
}

/// The action that produces a case's verdict.
#[derive(Clone)]
pub enum CaseAction {
    /// Report the diagnostics of a malformed file.
    Malformed,
    /// Report an outcome that planning determined, such as a skip or a missing tool.
    Resolved(Box<Outcome>),
    /// Check the statements of a static test.
    Static(Program),
    /// Check that the native compiler's device code contains a live test's breakpoint locations.
    DeviceCode(Program),
    /// Only build the program.
    Build(Program),
    /// Debug the program.
    Live(Program, TargetConfig),
}

impl Case {
    pub(super) fn from_malformed_file(file: &Arc<TestFile>) -> Self {
        Self {
            variant_name: file.name.clone(),
            kind: CaseKind::File,
            repetition: 1,
            file: Arc::clone(file),
            test_index: 0,
            features: Features::default(),
            action: CaseAction::Malformed,
        }
    }

    /// Returns the unique, stable name, such as `amd/hello.hip::store [gdb, cpu]`.
    pub fn format_name(&self) -> String {
        match self.repetition {
            1 => self.format_planned_name(),
            repetition => self.format_name_with_suffix(&format!(", run {repetition}")),
        }
    }

    /// Returns the name of the first repetition.
    pub fn format_planned_name(&self) -> String {
        self.format_name_with_suffix("")
    }

    fn format_name_with_suffix(&self, suffix: &str) -> String {
        let name = self.format_portable_name();
        if let Some((debugger, device)) = self.kind.get_target_names() {
            return format!("{name} [{debugger}, {device}{suffix}]");
        }
        match &self.kind {
            CaseKind::File => name,
            CaseKind::Build(None) => format!("{name} [build{suffix}]"),
            CaseKind::Build(Some(device)) => format!("{name} [build, {device}{suffix}]"),
            _ => format!("{name} [static{suffix}]"),
        }
    }

    fn format_portable_name(&self) -> String {
        match self.kind {
            CaseKind::DeviceCode => format!("{}{DEVICE_CODE_SUFFIX}", self.variant_name),
            _ => self.variant_name.clone(),
        }
    }

    /// Returns whether the case reports a GPU that is present and unusable.
    pub(super) fn reports_unusable_gpu(&self) -> bool {
        self.kind == CaseKind::NoGpu
            && matches!(&self.action, CaseAction::Resolved(outcome) if outcome.verdict == Verdict::Error)
    }

    /// Returns the test, or `None` for a malformed file.
    pub fn get_test(&self) -> Option<&LoadedTest> {
        self.file.tests.get(self.test_index)
    }

    /// Returns the program to build, or `None` if the case does not run.
    pub fn get_program(&self) -> Option<&Program> {
        match &self.action {
            CaseAction::Static(program)
            | CaseAction::DeviceCode(program)
            | CaseAction::Build(program)
            | CaseAction::Live(program, _) => Some(program),
            CaseAction::Malformed | CaseAction::Resolved(_) => None,
        }
    }

    /// Returns the debugger and device, or `None` if the case starts no debugger.
    pub fn get_target(&self) -> Option<&TargetConfig> {
        match &self.action {
            CaseAction::Live(_, target) => Some(target),
            _ => None,
        }
    }

    /// Returns the result that planning determined, or `None` if the case must run.
    pub fn get_planned_result(&self) -> Option<CaseResult> {
        match &self.action {
            CaseAction::Resolved(outcome) => Some(self.create_result(Outcome::clone(outcome))),
            CaseAction::Malformed => {
                let (first_error, other_errors) = self.file.diagnostics.split_first()?;
                let mut result = self.create_result(Outcome::new_failure(
                    Verdict::Error,
                    Stage::Parse,
                    &first_error.diagnostic.message,
                ));
                result.location = first_error.location.as_deref().cloned();
                result.notes = first_error.format_notes();
                for error in other_errors {
                    result.notes.push(format!("also: {error}"));
                }
                Some(result)
            }
            _ => None,
        }
    }

    /// Converts `outcome` to a result with a duration of zero.
    pub(crate) fn create_result(&self, outcome: Outcome) -> CaseResult {
        let target_names = self.kind.get_target_names();
        CaseResult {
            name: self.format_name(),
            test: self.file.name.clone(),
            debugger: target_names.map(|(debugger, _)| debugger.to_owned()),
            device: target_names.map(|(_, device)| device.to_owned()),
            verdict: outcome.verdict,
            stage: outcome.stage,
            message: outcome.message.as_ref().map(ToString::to_string),
            seconds: 0.0,
            gpu_target: outcome.gpu_target,
            location: outcome.span.map(|span| self.file.source.locate_span(span)),
            notes: outcome.format_notes(),
            lanes: outcome.lanes,
            artifact_directory: None,
            omitted_statements: NonZeroUsize::new(outcome.omitted_statement_count),
            audit: outcome.audit.as_ref().map(|details| details.sum_counts()),
            audit_details: outcome.audit,
            details: Some(CaseDetails {
                variant_name: self.variant_name.clone(),
                portable_name: self.format_portable_name(),
                planned_name: self.format_planned_name(),
                skipped_by_fail_fast: false,
                obsolete_known_failure: None,
            }),
        }
    }
}
