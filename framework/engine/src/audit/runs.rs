//! Performs the runs of one side, and decides which further runs a difference requires.

use dbgtest_core::audit::ValueClass;
use dbgtest_core::device::DeviceKind;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::session::{self, Session, SessionError};
use dbgtest_core::stop::TargetKind;

use super::baseline::Baseline;
use super::code::{CodeMap, Sources};
use super::compare::{Comparison, SubjectKind};
use super::findings::Findings;
use super::history::{Suspect, search_history};
use super::program::TracedProgram;
use super::reference::Configuration;
use super::results::SideResult;
use super::sampling::LaneSample;
use super::trace::{Termination, Trace};
use super::tracer::{TraceOptions, record_trace};
use super::{AuditContext, Role};
use crate::build::Workspace;
use crate::interpreter::{convert_session_error, quote_last_lines};
use crate::outcome::Outcome;

type AuditResult<T> = Result<T, Box<Outcome>>;

/// The conditions of a reference run that a correct program does not depend on.
#[derive(Clone, Copy)]
struct Variation {
    /// The value of each uninitialised byte.
    fill: u8,
    /// Whether the CPU device runs blocks, waves and lanes in reverse order.
    is_reversed: bool,
}

/// Every bit differs between the two fills, so that even a one-bit field differs.
const FIRST_RUN: Variation = Variation {
    fill: 0x00,
    is_reversed: false,
};
const REVERSED_RUN: Variation = Variation {
    fill: 0xff,
    is_reversed: true,
};
/// The run that samples the same lanes as [`FIRST_RUN`] even where [`REVERSED_RUN`] does not.
const REFILLED_RUN: Variation = Variation {
    fill: 0xff,
    is_reversed: false,
};

impl Variation {
    fn create_environment(self) -> Vec<(String, String)> {
        // glibc fills allocations with the complement of this byte, which cannot be 0, unless an
        // allocation comes from the thread cache. The padding moves the stack.
        let mut variables = vec![
            ("DBGTEST_CPU_FILL", self.fill.to_string()),
            ("MALLOC_PERTURB_", (!self.fill).max(1).to_string()),
            ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0".into()),
            ("DBGTEST_PADDING", "x".repeat(self.fill.into())),
        ];
        if self.is_reversed {
            variables.push(("DBGTEST_CPU_ORDER", "reverse".into()));
        }
        let variables = variables.into_iter();
        variables
            .map(|(name, value)| (name.into(), value))
            .collect()
    }
}

/// The two programs of one side.
struct SideAudit<'a> {
    context: &'a AuditContext<'a>,
    side: TargetKind,
    function: Option<&'a str>,
    reference: Configuration,
    sources: Sources,
    reference_code: CodeMap,
    subject_code: CodeMap,
    kind: SubjectKind,
    program_paths: [String; 2],
}

/// Audits `function` and its callees, or every function, on `side`.
pub(super) fn audit_side(
    context: &AuditContext<'_>,
    side: TargetKind,
    function: Option<&str>,
) -> AuditResult<SideResult> {
    let audit = SideAudit::prepare(context, side, function)?;
    let mut lane_sample = LaneSample::default();
    // The subject runs between two reference runs, which therefore differ if the time changes.
    let first_trace = audit.record_trace(Some(FIRST_RUN), &mut lane_sample, true)?;
    let subject_trace = audit.record_trace(None, &mut lane_sample, false)?;
    let mut rerun = |variation| audit.record_trace(Some(variation), &mut lane_sample, false);
    let mut reruns = vec![rerun(REVERSED_RUN)?];
    let mut has_repeated_run = false;
    let mut has_refilled_run = false;
    let findings = loop {
        let baseline = Baseline::new(&first_trace, &Vec::from_iter(&reruns));
        let (mut findings, suspects) = audit.compare_traces(&baseline, &subject_trace);
        let has_path_difference = baseline.find_divergence().is_some()
            || !(audit.kind.is_optimized || findings.differences.is_empty())
            || subject_trace.termination != first_trace.termination;
        let has_run_difference = has_path_difference
            || reruns[0].output != first_trace.output
            || reruns[0].termination != first_trace.termination;
        let has_failure = findings.has_mismatch(audit.kind.is_optimized) || !suspects.is_empty();
        if findings.unverified_count > 0 && !has_refilled_run {
            has_refilled_run = true;
            reruns.push(rerun(REFILLED_RUN)?);
        } else if (has_run_difference || has_failure) && !has_repeated_run {
            has_repeated_run = true;
            let repeated_trace = rerun(FIRST_RUN)?;
            let affects_verdict = has_path_difference || has_failure;
            audit.check_repeatability(&first_trace, &repeated_trace, affects_verdict)?;
            reruns.push(repeated_trace);
        } else {
            audit.resolve_suspects(suspects, &mut findings)?;
            break findings;
        }
    };
    let is_termination_varying = reruns
        .iter()
        .any(|trace| trace.termination != first_trace.termination);
    let mut terminations = None;
    match (&first_trace.termination, &subject_trace.termination) {
        // Devices classify a fault differently.
        (Termination::Faulted(_), Termination::Faulted(_)) => {}
        (expected, actual) if expected == actual || is_termination_varying => {}
        (expected, Termination::Exited(0)) => {
            let message = format!("the subject exited with status 0, but the reference {expected}");
            let mut outcome = Outcome::new_failure(Verdict::Error, Stage::Exit, message);
            outcome.notes = quote_last_lines("output", &first_trace.output);
            return Err(blame_reference(outcome, &audit.reference).into());
        }
        (expected, actual) => terminations = Some((expected.clone(), actual.clone())),
    }
    Ok(SideResult {
        side,
        function: function.map(String::from),
        kind: audit.kind,
        reference_description: audit.reference.format_description(),
        coverage: super::coverage::describe_coverage(
            (&first_trace, &subject_trace),
            &lane_sample,
            &findings,
            audit.kind,
        ),
        has_reference_stop: !first_trace.threads.is_empty(),
        terminations,
        exit_status: match first_trace.termination {
            Termination::Exited(status) => Some(status),
            _ => None,
        },
        findings,
        sources: audit.sources,
        reference_code: audit.reference_code,
        subject_code: audit.subject_code,
    })
}

impl<'a> SideAudit<'a> {
    /// Builds the reference, and reads the debug info of both programs.
    fn prepare(
        context: &'a AuditContext<'a>,
        side: TargetKind,
        function: Option<&'a str>,
    ) -> AuditResult<Self> {
        let subject = &context.subject;
        let (reference, workspace) = build_reference(context, side)?;
        let sources = Sources::find(&workspace, &subject.program.test_directory)?;
        let read_code = |binary, configuration: &Configuration| {
            CodeMap::read(binary, &sources, side, configuration.target.device.kind())
        };
        let reference_code = read_code(&workspace.executable, &reference)?;
        let subject_code = read_code(context.executable, subject)?;
        if let Some(name) = function {
            reference_code.require_function(name)?;
        }
        let is_on_gpu =
            side == TargetKind::Gpu && matches!(subject.target.device.kind(), DeviceKind::Gpu(_));
        let kind = SubjectKind {
            has_same_code: !is_on_gpu
                && !subject.is_optimized()
                && reference_code.has_same_code(&subject_code),
            is_optimized: subject.is_optimized(),
            is_on_gpu,
        };
        Ok(Self {
            context,
            side,
            function,
            reference,
            sources,
            reference_code,
            subject_code,
            kind,
            program_paths: [&workspace.executable, context.executable]
                .map(|path| path.display().to_string()),
        })
    }

    /// Traces the reference under `variation`, or the subject for `None`.
    fn record_trace(
        &self,
        variation: Option<Variation>,
        lane_sample: &mut LaneSample,
        selects_lanes: bool,
    ) -> AuditResult<Trace> {
        let fill = variation.map(|variation| variation.fill);
        let options = TraceOptions {
            function: self.function,
            reference_code: &self.reference_code,
            // The CPU device fills the stacks of lanes.
            stack_fill: fill.filter(|_| self.side == TargetKind::Host),
            selects_lanes,
        };
        self.run_program(variation, |program| {
            record_trace(program, &options, lane_sample)
        })
    }

    /// Opens a session for the reference under `variation`, or for the subject, and calls `drive`.
    fn run_program<T>(
        &self,
        variation: Option<Variation>,
        mut drive: impl FnMut(&mut TracedProgram<'_>) -> session::Result<T>,
    ) -> AuditResult<T> {
        let (role, configuration, code) = match variation {
            Some(_) => (Role::Reference, &self.reference, &self.reference_code),
            None => (Role::Subject, &self.context.subject, &self.subject_code),
        };
        let monitor = self.context.monitor;
        let debugger = configuration.target.debugger.name();
        monitor.start_run(format!("the {role}'s {} code under {debugger}", self.side));
        let environment = variation.map(Variation::create_environment);
        let mut output = None;
        let result = self.context.sessions.run_session(
            (role, configuration),
            &environment.unwrap_or_default(),
            &mut |case_context, session| {
                let session = (case_context, session as &mut dyn Session);
                let mut program =
                    TracedProgram::new(session, &self.sources, code, self.side, monitor);
                output =
                    Some(drive(&mut program).map_err(|error| self.convert_error(error, role))?);
                Ok(())
            },
        );
        if let Err(mut outcome) = result {
            if role == Role::Reference {
                *outcome = blame_reference(*outcome, &self.reference);
            }
            return Err(outcome);
        }
        Ok(output.expect("a session that succeeded has a result"))
    }

    fn convert_error(&self, error: SessionError, role: Role) -> Box<Outcome> {
        let SessionError::TimedOut = error else {
            return convert_session_error(error, Stage::Value).into();
        };
        let message = format!(
            "the program does not end: the {role} neither reached a traced line nor exited within \
             {:?}",
            self.context.monitor.timeout
        );
        let help = "an audit runs the program to its exit; for a slow program, increase --timeout";
        let outcome = Outcome::new_failure(Verdict::Timeout, Stage::Exit, message);
        outcome.with_help(help).into()
    }

    fn compare_traces<'t>(
        &'t self,
        baseline: &'t Baseline<'t>,
        subject: &'t Trace,
    ) -> (Findings, Vec<Suspect<'t>>) {
        let comparison = Comparison {
            kind: self.kind,
            sources: &self.sources,
            baseline,
            reference_code: &self.reference_code,
            subject,
            subject_code: &self.subject_code,
            program_paths: self.program_paths.clone(),
        };
        comparison.compare_traces()
    }

    /// Fails if `first` and `repeated`, which ran under the same conditions, took different paths.
    /// A differing value is an error only if the output differs too, or if `affects_verdict`.
    fn check_repeatability(
        &self,
        first: &Trace,
        repeated: &Trace,
        affects_verdict: bool,
    ) -> AuditResult<()> {
        let baseline = Baseline::new(first, &[repeated]);
        let has_effect = affects_verdict || first.output != repeated.output;
        let difference = if let Some(line) = baseline.find_divergence() {
            let line = self.sources.format_line(line);
            format!("took different paths at {line}")
        } else if first.termination != repeated.termination {
            format!(
                "ended differently: one {}, and the other {}",
                first.termination, repeated.termination
            )
        } else if let Some((name, line)) = baseline.find_varying_variable().filter(|_| has_effect) {
            let line = self.sources.format_line(line);
            format!("had different values of `{name}` at {line}")
        } else {
            return Ok(());
        };
        let message =
            format!("the program differs between runs: two identical reference runs {difference}");
        let help = "remove the dependence on time, process ids, random seeds or host threads, or \
                    audit one function with `audit host|gpu FUNCTION`";
        let outcome = Outcome::new_failure(Verdict::Error, Stage::Value, message);
        Err(outcome.with_help(help).into())
    }

    /// Searches the reference for the value of each of `suspects`, and adds the results to
    /// `findings`.
    fn resolve_suspects(&self, suspects: Vec<Suspect>, findings: &mut Findings) -> AuditResult<()> {
        if suspects.is_empty() {
            return Ok(());
        }
        let result = self.run_program(Some(FIRST_RUN), |program| {
            search_history(program, &suspects, !self.kind.has_same_code)
        })?;
        for (index, mut suspect) in suspects.into_iter().enumerate() {
            let is_found = !result.unmatched_indices.contains(&index);
            if is_found && !self.kind.is_optimized {
                let cell = findings.get_cell(suspect.finding.position.site.line, suspect.variable);
                cell.counts.add_values(ValueClass::Match, 1);
            } else if is_found {
                suspect.finding.class = ValueClass::Stale;
                findings.add_finding(suspect.variable, suspect.finding);
            } else if result.is_complete {
                findings.add_finding(suspect.variable, suspect.finding);
            } else {
                findings.unverified_count += 1;
            }
        }
        Ok(())
    }
}

/// Returns the first reference that builds, with a workspace that contains the executable.
fn build_reference(
    context: &AuditContext<'_>,
    side: TargetKind,
) -> AuditResult<(Configuration, Workspace)> {
    let mut failure = None;
    for reference in context.subject.list_references(side, context.host)? {
        reference.target.debugger.prestart_debugger();
        match context.sessions.create_workspace(&reference.program) {
            Ok(workspace) => return Ok((reference, workspace)),
            Err(outcome) => failure = Some(blame_reference(*outcome, &reference)),
        }
    }
    Err(failure.expect("a subject has a reference").into())
}

/// Marks `outcome` as a failure of `reference`, which is not a verdict on the subject.
fn blame_reference(mut outcome: Outcome, reference: &Configuration) -> Outcome {
    if outcome.verdict == Verdict::Fail {
        outcome.verdict = Verdict::Error;
    }
    let description = reference.format_description();
    outcome.with_note(
        "audit",
        format!("this occurred in the reference ({description})"),
    )
}
