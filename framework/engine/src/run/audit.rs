//! Runs the `audit` statements of a case, in sessions that share the case's device lease.

use std::cell::RefCell;

use dbgtest_core::device::Lease;
use dbgtest_core::event::{Artifacts, Verdict};
use dbgtest_script::{LiveStatement, Statement};

use super::executor::Executor;
use super::session::{Attempt, LiveTest, SessionParams, run_sessions};
use crate::audit::{
    AuditContext, Auditor, Configuration, Monitor, Role, SessionDriver, SessionSource,
};
use crate::build::{Program, Workspace};
use crate::outcome::Outcome;
use crate::plan::Case;
use crate::xfail::{XfailTracker, is_check_failure};

/// The sessions of one attempt at an audit.
struct AuditSessions<'a> {
    executor: &'a Executor<'a>,
    test: LiveTest<'a>,
    lease: RefCell<&'a mut dyn Lease>,
    /// The artifacts of the last session of the subject, or of a session that failed.
    artifacts: RefCell<Artifacts>,
}

impl SessionSource for AuditSessions<'_> {
    fn create_workspace(&self, program: &Program) -> Result<Workspace, Box<Outcome>> {
        let builder = self.executor.builder;
        Workspace::create(builder, program, self.test.loaded_test, &mut String::new())
    }

    fn run_session(
        &self,
        (role, configuration): (Role, &Configuration),
        environment: &[(String, String)],
        drive: &mut SessionDriver<'_>,
    ) -> Result<(), Box<Outcome>> {
        let workspace = self.create_workspace(&configuration.program)?;
        let test = LiveTest {
            workspace: &workspace,
            target: &configuration.target,
            additional_env: environment,
            ..self.test
        };
        // A defect of the subject must not depend on an earlier case.
        let allows_reuse = role == Role::Reference && !self.executor.options.isolate;
        let params = SessionParams {
            requires_new_debugger: !allows_reuse,
            allows_reuse,
            ..self.executor.create_session_params(test)
        };
        let mut attempts = run_sessions(&[test], &params, *self.lease.borrow_mut(), |sessions| {
            let (context, session) = sessions[0].borrow_context();
            if allows_reuse {
                self.executor.record_reuse(test.target);
            }
            let outcome =
                drive(context, session).map_or_else(|failure| *failure, |()| Outcome::pass());
            vec![outcome.into()]
        });
        let Attempt {
            outcome, artifacts, ..
        } = attempts.remove(0);
        let has_passed = outcome.verdict == Verdict::Pass;
        if role == Role::Subject || !has_passed {
            self.artifacts.replace(artifacts);
        }
        if has_passed {
            Ok(())
        } else {
            Err(outcome.into())
        }
    }
}

impl Executor<'_> {
    /// Runs the audits of `case`. Unless an audit fails, then calls `run_script` for any other
    /// statements, which an audit always precedes.
    pub(super) fn run_audits(
        &self,
        case: &Case,
        test: LiveTest<'_>,
        lease: &mut dyn Lease,
        run_script: impl FnOnce(&mut dyn Lease) -> Attempt,
    ) -> Attempt {
        let script = test.loaded_test.test.specialise_for(test.features);
        let statements = script.body.flatten_live_statements();
        let has_other_statements = statements.len() > script.body.list_audits().len();
        let sessions = AuditSessions {
            executor: self,
            test,
            lease: RefCell::new(&mut *lease),
            artifacts: RefCell::default(),
        };
        let report_progress = |text: &str| {
            let message = format!("{}: {text}", case.format_name());
            self.host.report_progress(&message);
        };
        let monitor = Monitor::new(self.cancellation, self.get_timeout(test), &report_progress);
        let mut auditor = Auditor::new(AuditContext {
            host: self.host,
            sessions: &sessions,
            monitor: &monitor,
            subject: Configuration {
                program: case
                    .get_program()
                    .expect("a live case has a program")
                    .clone(),
                target: test.target.clone(),
            },
            executable: &test.workspace.executable,
            test_file: &case.file.source,
            directives: &test.loaded_test.test.directives,
        });
        let mut xfail_tracker = XfailTracker::default();
        let result = execute_audits(&mut auditor, &statements, &mut xfail_tracker);
        // If the audits pass, the test's `xfail` applies to the other statements.
        let xfail = script
            .xfail
            .as_ref()
            .filter(|_| result.is_err() || !has_other_statements);
        let has_failed = result.is_err();
        let mut attempt = Attempt::from(xfail_tracker.compute_outcome(xfail, result));
        let details = auditor.details.take().map(Box::new);
        attempt.artifacts = sessions.artifacts.take();
        attempt.artifacts.files.append(&mut auditor.artifacts.files);
        if has_other_statements && !has_failed && !attempt.outcome.verdict.is_failure(false) {
            let script_attempt = run_script(lease);
            if script_attempt.outcome.verdict != Verdict::Pass {
                attempt = script_attempt;
            }
        }
        attempt.outcome.audit = details;
        attempt
    }
}

/// Runs each audit in `statements`, and returns the first failure that no `xfail` covers. A failed
/// check does not prevent later audits, so that the record is complete.
fn execute_audits(
    auditor: &mut Auditor<'_>,
    statements: &[&Statement<LiveStatement>],
    xfail_tracker: &mut XfailTracker,
) -> Result<(), Box<Outcome>> {
    let mut first_failure = None;
    let mut has_expected_failure = false;
    for statement in statements {
        let LiveStatement::Audit(spec) = &statement.kind else {
            continue;
        };
        let result = auditor.run_audit(spec).map_err(|mut failure| {
            if !spec.function.value.is_empty() {
                failure.span.get_or_insert(statement.span);
            }
            failure
        });
        has_expected_failure |= result.is_err();
        match xfail_tracker.record_result(&statement.xfails, result) {
            Ok(()) => {}
            Err(failure) if is_check_failure(&failure) => {
                first_failure = first_failure.or(Some(failure))
            }
            Err(failure) => return Err(failure),
        }
    }
    match first_failure {
        Some(failure) => Err(failure),
        None if has_expected_failure => Ok(()),
        None => auditor.check_totals(),
    }
}
