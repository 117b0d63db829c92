//! Produces the result of a case: builds the program, executes the checks, diagnoses and retries a
//! failure, and applies the known-failure file.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dbgtest_core::deadline::CancellationToken;
use dbgtest_core::device::{DeviceKind, Lease};
use dbgtest_core::event::{Artifacts, CaseResult, Stage, Verdict};

use super::health::{HealthChecker, SmokeTestResult};
use super::rust_test::{TestClosure, call_closure};
use super::session::{Attempt, LiveTest, SessionParams, run_script, run_sessions};
use super::static_case::check_binaries;
use crate::build::{Builder, Workspace};
use crate::debug_info::{self, GpuCode, GpuCodeLayout};
use crate::detect::TargetConfig;
use crate::host::HostEnvironment;
use crate::interpreter::convert_session_error;
use crate::known_failures::KnownFailures;
use crate::outcome::Outcome;
use crate::plan::{Case, CaseAction};
use crate::suite::ProgramOrigin;
use crate::update::ObservationLog;

/// The artifact with the transcript of a flaky case's passing attempt.
const PASSING_TRANSCRIPT_FILE: &str = "transcript-of-the-pass.txt";

/// The options that control the execution of cases.
#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The maximum number of concurrent cases.
    pub job_count: usize,
    /// The timeout of a debugger session, unless the test has a `timeout` directive.
    pub timeout: Duration,
    /// The number of additional attempts at a failed case.
    pub retry_count: u32,
    /// Whether each case uses a new debugger process.
    pub isolate: bool,
    /// Whether the first failure skips the remaining cases.
    pub fail_fast: bool,
    /// Whether a program that uses a feature which the toolchain lacks fails, instead of skipping.
    pub fail_unsupported: bool,
    /// Whether a case that does not fail also keeps the transcript and the output.
    pub keep_transcripts: bool,
    /// Receives the values that `expect A == ?` reads.
    pub observation_log: Arc<ObservationLog>,
}

/// Runs planned cases.
pub struct Executor<'a> {
    pub(super) host: &'a dyn HostEnvironment,
    pub(super) builder: &'a Builder,
    known_failures: &'a KnownFailures,
    health_checker: HealthChecker<'a>,
    pub(super) options: &'a RunOptions,
    pub(super) cancellation: &'a CancellationToken,
    /// The debuggers that were returned to the pool, and so may have state from an earlier case.
    reused_debuggers: Mutex<HashSet<PathBuf>>,
}

impl<'a> Executor<'a> {
    /// Creates an executor that `cancellation` aborts.
    pub fn new(
        host: &'a dyn HostEnvironment,
        builder: &'a Builder,
        known_failures: &'a KnownFailures,
        health_checker: HealthChecker<'a>,
        options: &'a RunOptions,
        cancellation: &'a CancellationToken,
    ) -> Self {
        Self {
            host,
            builder,
            known_failures,
            health_checker,
            options,
            cancellation,
            reused_debuggers: Mutex::default(),
        }
    }

    /// Runs `cases`, which share one build and one device lease, and returns a result per case.
    /// `closure` replaces the script of live cases. Without `closure`, `cases` has one element.
    pub(super) fn run_group(
        &self,
        cases: &[&Case],
        closure: Option<&mut TestClosure<'_>>,
    ) -> Vec<(CaseResult, Artifacts)> {
        let start_time = Instant::now();
        let _span = tracing::info_span!("case", name = cases[0].format_name()).entered();
        let mut build_log = String::new();
        let attempts = match cases
            .iter()
            .find_map(|case| self.known_failures.get_skip_reason(case))
        {
            Some(reason) => vec![Outcome::skip(reason).into(); cases.len()],
            None => self.build_and_execute(cases, closure, &mut build_log),
        };
        let mut results = Vec::new();
        for (case, mut attempt) in cases.iter().zip(attempts) {
            let observation_log = &self.options.observation_log;
            observation_log.record_outcome(case, &mut attempt.outcome);
            let (mut result, artifacts) = self.finalize_attempt(case, attempt, &build_log);
            result.seconds = start_time.elapsed().as_secs_f64();
            results.push((result, artifacts));
        }
        results
    }

    fn build_and_execute(
        &self,
        cases: &[&Case],
        closure: Option<&mut TestClosure<'_>>,
        build_log: &mut String,
    ) -> Vec<Attempt> {
        let case = cases[0];
        let is_script = closure.is_none();
        if is_script
            && let Some(target) = case.get_target()
            && !matches!(target.device.kind(), DeviceKind::Gpu(_))
        {
            target.debugger.prestart_debugger();
        }
        tracing::debug!("phase: build");
        let workspaces = cases
            .iter()
            .map(|case| self.create_workspace(case, build_log))
            .collect();
        let mut attempts = match workspaces {
            Ok(workspaces) => self.execute_cases(cases, workspaces, closure),
            Err(mut outcome) => {
                let is_unsupported =
                    outcome.verdict == Verdict::Skip && outcome.stage == Some(Stage::Build);
                if is_unsupported && self.options.fail_unsupported {
                    outcome.verdict = Verdict::Fail;
                }
                vec![(*outcome).into(); cases.len()]
            }
        };
        if is_script && matches!(case.action, CaseAction::Live(..) | CaseAction::Static(_)) {
            let body = &case.file.tests[case.test_index].test.body;
            attempts[0].outcome.omitted_statement_count =
                body.count_omitted_statements(&case.features);
        }
        attempts
    }

    /// Builds the program of `case`, and creates the work directory of one attempt.
    fn create_workspace(
        &self,
        case: &Case,
        build_log: &mut String,
    ) -> Result<Workspace, Box<Outcome>> {
        let program = case.get_program().expect("a scheduled case has a program");
        let loaded_test = &case.file.tests[case.test_index];
        let workspace = Workspace::create(self.builder, program, loaded_test, build_log)?;
        let test = &loaded_test.test;
        // Planning cannot inspect a program that a `prepare` command writes.
        if let (Some(prebuilt), Some(target)) = (&loaded_test.prebuilt, case.get_target())
            && prebuilt.origin != ProgramOrigin::Artifact
            && test.directives.has_prepare_command()
            && test.directives.device_none.is_none()
            && test.body.runs_program()
        {
            GpuCode::read(&workspace.executable)
                .check_device(&*target.device, &test.directives.env)?;
        }
        Ok(workspace)
    }

    /// Executes `cases`, each in the corresponding element of `workspaces`.
    fn execute_cases(
        &self,
        cases: &[&Case],
        mut workspaces: Vec<Workspace>,
        closure: Option<&mut TestClosure<'_>>,
    ) -> Vec<Attempt> {
        tracing::debug!("phase: execute");
        let case = cases[0];
        let Some(target) = case.get_target() else {
            return vec![check_binaries(case, &workspaces[0]).into()];
        };
        let preloaded = match closure {
            None => self.preload_session(get_live_test(case, &workspaces[0])),
            Some(_) => None,
        };
        let preferred_environment = match &preloaded {
            Some(preloaded) => preloaded.environment.as_slice(),
            None => &[],
        };
        let mut lease = match self.lease_device(target, preferred_environment) {
            Ok(lease) => lease,
            Err(failure) => return vec![*failure; cases.len()],
        };
        let Some(closure) = closure else {
            let lease = &mut *lease;
            let attempt = preloaded
                .and_then(|preloaded| self.run_preloaded_session(preloaded, lease))
                .unwrap_or_else(|| {
                    self.run_attempt(case, &workspaces[0], lease, self.options.isolate)
                });
            return vec![self.retry_if_failed(case, target, &mut workspaces[0], lease, attempt)];
        };
        let tests: Vec<_> = cases
            .iter()
            .zip(&workspaces)
            .map(|(case, workspace)| get_live_test(case, workspace))
            .collect();
        // A closure can have side effects, so retrying a Rust test is the test runner's task.
        let params = self.create_session_params(tests[0]);
        run_sessions(&tests, &params, &mut *lease, |sessions| {
            call_closure(closure, sessions, cases, &tests, self.host)
        })
    }

    /// Returns the parameters of a session whose debugger is not shared with other cases.
    pub(super) fn create_session_params(&self, test: LiveTest<'_>) -> SessionParams {
        SessionParams {
            requires_new_debugger: true,
            allows_reuse: false,
            deadline: self.cancellation.create_deadline(self.get_timeout(test)),
        }
    }

    pub(super) fn get_timeout(&self, test: LiveTest<'_>) -> Duration {
        let directives = &test.loaded_test.test.directives;
        directives.timeout.unwrap_or(self.options.timeout)
    }

    /// Waits for a lease on the device of `target`. Fails if the health check has failed.
    fn lease_device(
        &self,
        target: &TargetConfig,
        preferred_environment: &[(OsString, OsString)],
    ) -> Result<Box<dyn Lease>, Box<Attempt>> {
        let deadline = self.cancellation.create_deadline(Duration::MAX);
        let mut lease = target
            .device
            .acquire_preferred_lease(preferred_environment, &deadline)
            .map_err(|error| Attempt::from(convert_session_error(error, Stage::Target)))?;
        let failure = match target.device.kind() {
            DeviceKind::Gpu(_) => self.health_checker.check_health(target, &mut *lease, true),
            _ => self.health_checker.get_cached_failure(target, &*lease),
        };
        match failure {
            Some(attempt) => Err(Box::new(attempt)),
            None => Ok(lease),
        }
    }

    /// Returns `first_attempt`, or diagnoses and retries a failure.
    fn retry_if_failed(
        &self,
        case: &Case,
        target: &TargetConfig,
        workspace: &mut Workspace,
        lease: &mut dyn Lease,
        mut first_attempt: Attempt,
    ) -> Attempt {
        let is_gpu = matches!(target.device.kind(), DeviceKind::Gpu(_));

        // The subject of an audit always has a new debugger.
        let mut may_have_stale_state = !is_gpu
            && case.file.tests[case.test_index]
                .test
                .body
                .list_audits()
                .is_empty()
            && self
                .lock_reused_debuggers()
                .contains(&target.debugger.tool().path);
        // State from an earlier case could cause the expected failure, and so hide an `xpass`.
        if may_have_stale_state && self.is_expected_failure(case, &first_attempt.outcome) {
            first_attempt = self.repeat_attempt(case, workspace, lease);
            may_have_stale_state = false;
        }
        let verdict = first_attempt.outcome.verdict;
        if !verdict.is_failure(false) || verdict == Verdict::Xpass {
            return first_attempt;
        }
        tracing::debug!(verdict = verdict.name(), "phase: diagnose");
        if let Some(attempt) = self.diagnose_target(target, lease, &first_attempt) {
            return attempt;
        }

        let mut last_retry = None;
        for _ in 0..self.options.retry_count.max(may_have_stale_state.into()) {
            if self.cancellation.is_cancelled() {
                break;
            }
            let retry = self.repeat_attempt(case, workspace, lease);
            if !retry.outcome.verdict.is_failure(false) {
                return mark_flaky(first_attempt, &retry);
            }
            last_retry = Some(retry);
        }
        let mut attempt = last_retry.unwrap_or(first_attempt);
        if let Some(query) = &attempt.outcome.diagnosis_query {
            let gpu_code = match target.device.kind() {
                DeviceKind::Cpu => GpuCodeLayout::InHostImage,
                _ => GpuCodeLayout::InDeviceImages,
            };
            let binary =
                debug_info::select_diagnosed_binary(query, &workspace.executable, &workspace.files);
            let diagnosis =
                binary.and_then(|binary| debug_info::diagnose_failure(query, binary, gpu_code));
            attempt.outcome.notes.extend(diagnosis);
        }
        attempt
    }

    /// Returns the attempt to report if a broken debugger or device caused `failure`.
    fn diagnose_target(
        &self,
        target: &TargetConfig,
        lease: &mut dyn Lease,
        failure: &Attempt,
    ) -> Option<Attempt> {
        let outcome = &failure.outcome;
        if outcome.stage == Some(Stage::Launch)
            && outcome.verdict == Verdict::Error
            && let Some(attempt) = self.health_checker.check_health(target, lease, false)
        {
            return Some(attempt);
        }
        if !matches!(target.device.kind(), DeviceKind::Gpu(_)) {
            return None;
        }
        if outcome.verdict == Verdict::Timeout {
            if let SmokeTestResult::Failed(_) = self.health_checker.run_smoke_test(target, lease) {
                lease.disable_device();
                let mut attempt = failure.clone();
                attempt.outcome = attempt.outcome.with_note(
                    "device",
                    "the GPU no longer responds, and was removed from the device pool",
                );
                return Some(attempt);
            }
        } else if outcome.gpu_target.is_none() {
            return self.health_checker.recheck_health(target, lease);
        }
        None
    }

    /// Returns whether an `xfail` or the known-failure file covers `outcome`.
    fn is_expected_failure(&self, case: &Case, outcome: &Outcome) -> bool {
        let mut result = case.create_result(outcome.clone());
        self.known_failures.apply_entries(case, &mut result);
        result.verdict == Verdict::Xfail
    }

    /// Runs `case` again in a new debugger, after replacing `workspace`, which the previous attempt
    /// may have modified.
    fn repeat_attempt(
        &self,
        case: &Case,
        workspace: &mut Workspace,
        lease: &mut dyn Lease,
    ) -> Attempt {
        match self.create_workspace(case, &mut String::new()) {
            Ok(new_workspace) => *workspace = new_workspace,
            Err(failure) => return (*failure).into(),
        }
        self.run_attempt(case, workspace, lease, true)
    }

    fn run_attempt(
        &self,
        case: &Case,
        workspace: &Workspace,
        lease: &mut dyn Lease,
        requires_new_debugger: bool,
    ) -> Attempt {
        let test = get_live_test(case, workspace);
        let body = test.loaded_test.test.specialise_for(test.features).body;
        let has_audit = !body.list_audits().is_empty();
        let run_statements = |lease: &mut dyn Lease| {
            let params = SessionParams {
                requires_new_debugger: requires_new_debugger || has_audit,
                allows_reuse: !self.options.isolate && !body.sends_commands(),
                ..self.create_session_params(test)
            };
            run_script(test, &params, lease, || self.record_reuse(test.target))
        };
        if has_audit {
            self.run_audits(case, test, lease, run_statements)
        } else {
            run_statements(lease)
        }
    }

    /// Records that the debugger of `target` may be reused. This call must precede the return to
    /// the pool, where another thread can take the debugger immediately.
    pub(super) fn record_reuse(&self, target: &TargetConfig) {
        self.lock_reused_debuggers()
            .insert(target.debugger.tool().path.clone());
    }

    /// Applies the known-failure file to `attempt`, and selects the artifacts to keep.
    fn finalize_attempt(
        &self,
        case: &Case,
        attempt: Attempt,
        build_log: &str,
    ) -> (CaseResult, Artifacts) {
        let Attempt {
            outcome,
            rust_location,
            mut artifacts,
        } = attempt;
        let mut result = case.create_result(outcome);
        if let Some(location) = &rust_location {
            result.location = Some((**location).clone());
        }
        self.known_failures.apply_entries(case, &mut result);
        let keeps_transcript = self.options.keep_transcripts && !artifacts.files.is_empty();
        if !result.verdict.is_failure(false) && !keeps_transcript {
            return (result, Artifacts::default());
        }
        artifacts.add_file(Artifacts::BUILD, build_log.to_owned());
        // The source of a Rust test's case contains only the directives, not `rust_location`.
        if rust_location.is_none() {
            artifacts.add_file(Artifacts::SOURCE, case.file.source.text.clone());
        }
        (result, artifacts)
    }

    fn lock_reused_debuggers(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.reused_debuggers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn get_live_test<'a>(case: &'a Case, workspace: &'a Workspace) -> LiveTest<'a> {
    LiveTest {
        loaded_test: &case.file.tests[case.test_index],
        test_directory: case.file.get_directory(),
        workspace,
        features: &case.features,
        target: case.get_target().expect("a live case has a target"),
        additional_env: &[],
    }
}

/// Returns `failure` with the verdict `flaky` and the transcript of `passing_attempt`.
fn mark_flaky(mut failure: Attempt, passing_attempt: &Attempt) -> Attempt {
    if let Some(transcript) = passing_attempt.artifacts.get_file(Artifacts::TRANSCRIPT) {
        failure
            .artifacts
            .add_file(PASSING_TRANSCRIPT_FILE, transcript.to_owned());
    }
    let note = format!(
        "the first attempt had the verdict {}; the case then passed in a new debugger",
        failure.outcome.verdict.name()
    );
    failure.outcome = failure.outcome.with_note("flaky", note);
    failure.outcome.verdict = Verdict::Flaky;
    failure
}
