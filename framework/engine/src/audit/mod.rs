//! Audits: traces every variable on every line and lane under a reference and under the subject,
//! and classifies each value of the subject.
//!
//! `runs` drives one side. `tracer` records each run, `baseline` combines the reference runs,
//! `compare` and `control_flow` find the differences, and `history` checks a differing value against
//! the whole call. `results` and `regression` report the findings.

mod baseline;
mod code;
mod compare;
mod control_flow;
mod coverage;
mod findings;
mod history;
mod monitor;
mod program;
mod reference;
mod regression;
mod results;
mod runs;
mod sampling;
mod scalars;
mod trace;
mod tracer;

use std::fmt;
use std::path::Path;

use dbgtest_core::audit::AuditDetails;
use dbgtest_core::event::{Artifacts, Stage, Verdict};
use dbgtest_core::session::Session;
use dbgtest_core::stop::TargetKind;
use dbgtest_script::{AuditSpec, Directives};

pub(crate) use self::monitor::Monitor;
pub(crate) use self::reference::Configuration;
use self::results::SideResult;
use crate::build::{Program, Workspace};
use crate::diagnostic::SourceFile;
use crate::host::HostEnvironment;
use crate::interpreter::CaseContext;
use crate::outcome::Outcome;

/// The configuration that a session runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Reference,
    Subject,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Reference => "reference",
            Self::Subject => "subject",
        })
    }
}

/// The code that controls one session of an audit.
pub(crate) type SessionDriver<'a> =
    dyn for<'s> FnMut(CaseContext<'s>, &'s mut dyn Session) -> Result<(), Box<Outcome>> + 'a;

/// Builds the programs and opens the sessions of the case that contains an audit.
pub(crate) trait SessionSource {
    /// Builds `program`, and creates a new work directory.
    fn create_workspace(&self, program: &Program) -> Result<Workspace, Box<Outcome>>;

    /// Calls `drive` with a new session of a configuration, whose program gets the additional
    /// variables `environment`.
    fn run_session(
        &self,
        configuration: (Role, &Configuration),
        environment: &[(String, String)],
        drive: &mut SessionDriver<'_>,
    ) -> Result<(), Box<Outcome>>;
}

/// The resources of the case that contains an audit.
pub(crate) struct AuditContext<'a> {
    pub host: &'a dyn HostEnvironment,
    pub sessions: &'a dyn SessionSource,
    pub monitor: &'a Monitor<'a>,
    pub subject: Configuration,
    /// The subject's executable.
    pub executable: &'a Path,
    pub test_file: &'a SourceFile,
    pub directives: &'a Directives,
}

/// Runs the `audit` statements of one case, and accumulates their results.
pub(crate) struct Auditor<'a> {
    context: AuditContext<'a>,
    /// The combined record, or `None` until an audit has completed its runs.
    pub details: Option<AuditDetails>,
    /// The regression script of the first failed audit, and the script's sources.
    pub artifacts: Artifacts,
}

impl<'a> Auditor<'a> {
    pub fn new(context: AuditContext<'a>) -> Self {
        Self {
            context,
            details: None,
            artifacts: Artifacts::default(),
        }
    }

    /// Runs the audit `spec`. An empty function name selects every function.
    pub fn run_audit(&mut self, spec: &AuditSpec) -> Result<(), Box<Outcome>> {
        let function = Some(spec.function.value.as_str()).filter(|name| !name.is_empty());
        let result = runs::audit_side(&self.context, spec.target_kind, function)?;
        let details = self.details.get_or_insert_default();
        details.functions.extend(result.list_functions());
        if details.reference.is_empty() {
            details.reference = result.reference_description.clone();
        }
        let coverage = format!("{}: {}", result.side, result.coverage.join("; "));
        details.coverage.push(coverage);
        if let Some(failure) = result.find_failure(self.context.test_file) {
            if self.artifacts.files.is_empty() {
                regression::add_regression_script(
                    &result,
                    &self.context.subject.program,
                    self.context.directives,
                    &mut self.artifacts,
                );
            }
            return Err(failure.into());
        }
        // One side of a whole file may have no variables, but kernels that ran must be compared.
        let is_required =
            function.is_some() || (result.side == TargetKind::Gpu && result.has_reference_stop);
        if is_required && result.sum_counts().count_available() == 0 {
            return Err(create_empty_failure(Some(&result)).into());
        }
        Ok(())
    }

    /// Checks the combined results of all audits.
    pub fn check_totals(&self) -> Result<(), Box<Outcome>> {
        let counts = self.details.as_ref().map(AuditDetails::sum_counts);
        let counts = counts.unwrap_or_default();
        if counts.count_available() == 0 {
            return Err(create_empty_failure(None).into());
        }
        match (
            counts.compute_availability(),
            self.context.host.get_min_available(),
        ) {
            (Some(percentage), Some(minimum)) if percentage < minimum => {
                let message = format!(
                    "{} of {} values are available ({percentage:.1}%), which is below \
                     --min-available {minimum}",
                    counts.count_available(),
                    counts.count_determinate()
                );
                Err(Outcome::new_failure(Verdict::Fail, Stage::Value, message).into())
            }
            _ => Ok(()),
        }
    }
}

/// Returns the failure of an audit that compared no value on the side of `result`, or on any side.
fn create_empty_failure(result: Option<&SideResult>) -> Outcome {
    let cause = match result {
        Some(result) if !result.has_reference_stop => {
            let name = result.function.as_deref().unwrap_or_default();
            format!(
                "the reference never executes `{name}` in {} code",
                result.side
            )
        }
        Some(result) => format!(
            "no variable of the {} code has a determinate value that the subject can read",
            result.side
        ),
        None => "no variable has a determinate value that the subject can read".to_owned(),
    };
    let message = format!("the audit compared no value: {cause}");
    Outcome::new_failure(Verdict::Error, Stage::Value, message)
        .with_help("audit code that runs and that has initialised variables, built with debug info")
}
