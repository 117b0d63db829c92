//! Runs one attempt at live tests: opens the debugger sessions, drives the sessions, collects the
//! artifacts and releases the resources. Scripts, Rust tests and smoke tests share this code.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use dbgtest_core::deadline::Deadline;
use dbgtest_core::device::Lease;
use dbgtest_core::diagnostic::Location;
use dbgtest_core::event::{Artifacts, Stage, Verdict};
use dbgtest_core::features::Features;
use dbgtest_core::process::{Child, PseudoTerminal, quote_shell_argument};
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::scratch::TempDirectory;
use dbgtest_core::session::{Session, SessionError};
use dbgtest_core::transcript::Transcript;
use dbgtest_script::Body;

use crate::build::Workspace;
use crate::detect::TargetConfig;
use crate::interpreter::{self, CaseContext, convert_session_error};
use crate::outcome::Outcome;
use crate::suite::LoadedTest;

const START_TIMEOUT_MESSAGE: &str =
    "timed out waiting for the debugger or its server to start and load the program";

const STDIN_FILE: &str = "stdin.txt";

const REPLAY_SCRIPT_HEADER: &str = r#"#!/bin/sh
# Opens the debugger at the statement that failed. Arguments go to the debugger.
cd -- "$(dirname -- "$0")" || exit
"#;

/// The outcome and the artifacts of one attempt at a case.
#[derive(Clone)]
pub(super) struct Attempt {
    pub outcome: Outcome,
    /// The location of a failure in Rust code. `outcome.span` locates a failure in a script.
    pub rust_location: Option<Box<Location>>,
    /// The transcript, the program's output and, unless the attempt passed, the replay script.
    pub artifacts: Artifacts,
}

impl From<Outcome> for Attempt {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            rust_location: None,
            artifacts: Artifacts::default(),
        }
    }
}

/// A test on one debugger and device.
#[derive(Clone, Copy)]
pub(super) struct LiveTest<'a> {
    pub loaded_test: &'a LoadedTest,
    pub test_directory: &'a Path,
    pub workspace: &'a Workspace,
    pub features: &'a Features,
    pub target: &'a TargetConfig,
    /// The program's environment variables in addition to those of the test.
    pub additional_env: &'a [(String, String)],
}

/// The parameters that all sessions of an attempt share.
pub(super) struct SessionParams {
    /// Whether each session requires a new debugger process.
    pub requires_new_debugger: bool,
    /// Whether a debugger may be reused after a pass.
    pub allows_reuse: bool,
    pub deadline: Deadline,
}

/// Opens a session for each of `tests`, calls `drive_sessions`, and closes the sessions.
/// `drive_sessions` returns one attempt per session, to which the artifacts are added.
pub(super) fn run_sessions<'a>(
    tests: &[LiveTest<'a>],
    params: &SessionParams,
    lease: &mut dyn Lease,
    drive_sessions: impl FnOnce(&mut [ActiveSession<'a>]) -> Vec<Attempt>,
) -> Vec<Attempt> {
    let mut sessions = Vec::new();
    for &test in tests {
        let transcript = Transcript::default();
        match ActiveSession::open(test, params, &lease.get_environment(), transcript.clone()) {
            Ok(session) => sessions.push(session),
            Err(error) => return vec![create_start_failure(error, &transcript); tests.len()],
        }
    }
    let attempts = drive_sessions(&mut sessions);
    sessions
        .into_iter()
        .zip(attempts)
        .map(|(session, attempt)| session.close(attempt, params.allows_reuse, lease))
        .collect()
}

/// Runs the script of `test` in a single session. `on_reuse` is called before the debugger
/// returns to the pool.
pub(super) fn run_script(
    test: LiveTest<'_>,
    params: &SessionParams,
    lease: &mut dyn Lease,
    on_reuse: impl FnOnce(),
) -> Attempt {
    let mut attempts = run_sessions(&[test], params, lease, |sessions| {
        let outcome = sessions[0].run_statements();
        if params.allows_reuse && outcome.verdict == Verdict::Pass {
            on_reuse();
        }
        vec![outcome.into()]
    });
    attempts.remove(0)
}

fn create_start_failure(error: SessionError, transcript: &Transcript) -> Attempt {
    let mut attempt = Attempt::from(match error {
        SessionError::TimedOut => {
            Outcome::new_failure(Verdict::Timeout, Stage::Debugger, START_TIMEOUT_MESSAGE)
        }
        error => convert_session_error(error, Stage::Launch),
    });
    attempt
        .artifacts
        .add_file(Artifacts::TRANSCRIPT, transcript.get_text());
    attempt
}

/// A debugger session with the terminal of the program.
pub(super) struct ActiveSession<'a> {
    /// Declared first, so that the program terminates before `_temp_directory` is removed.
    session: Box<dyn Session>,
    /// The program's process, if dbgtest started the program outside the debugger.
    spawned_process: RefCell<Option<Child>>,
    launch_config: LaunchConfig,
    /// Receives the program's output.
    terminal: PseudoTerminal,
    test: LiveTest<'a>,
    _temp_directory: TempDirectory,
}

impl<'a> ActiveSession<'a> {
    /// Loads the program into a debugger without starting the program.
    pub fn open(
        test: LiveTest<'a>,
        params: &SessionParams,
        lease_environment: &[(OsString, OsString)],
        transcript: Transcript,
    ) -> Result<Self, SessionError> {
        let directives = &test.loaded_test.test.directives;
        let temp_directory = TempDirectory::new()?;
        let terminal = PseudoTerminal::open()?;
        let files = &test.workspace.files;
        let mut env = [test.additional_env, &directives.env].concat();
        for (_, value) in &mut env {
            *value = files.expand_string(value);
        }
        let mut device_env = lease_environment.to_vec();
        for (name, value) in &directives.debugger_env {
            device_env.push((name.into(), files.expand_string(value).into()));
        }
        let launch_config = LaunchConfig {
            program: test.workspace.executable.clone(),
            args: files.expand_strings(&directives.args),
            env,
            device_env,
            has_debugger_env: !directives.debugger_env.is_empty(),
            stdin: temp_directory.path().join(STDIN_FILE),
            terminal: terminal.path().to_owned(),
            working_directory: test.workspace.work_directory.clone(),
            device: test.target.device.kind().clone(),
            requires_new_debugger: params.requires_new_debugger,
            transcript,
            deadline: params.deadline.clone(),
        };
        fs::write(
            &launch_config.stdin,
            files.expand_string(directives.stdin.as_deref().unwrap_or_default()),
        )?;
        Ok(Self {
            session: test.target.debugger.open_session(&launch_config)?,
            spawned_process: RefCell::new(None),
            launch_config,
            terminal,
            test,
            _temp_directory: temp_directory,
        })
    }

    pub fn set_deadline(&mut self, deadline: Deadline) {
        self.session.set_deadline(deadline.clone());
        self.launch_config.deadline = deadline;
    }

    /// Runs the statements of the test's script.
    pub fn run_statements(&mut self) -> Outcome {
        let script = self
            .test
            .loaded_test
            .test
            .specialise_for(self.test.features);
        let Body::Live(statements) = &script.body else {
            unreachable!("a static test has no debugger session")
        };
        let (context, session) = self.borrow_context();
        interpreter::run_test(&context, session, statements, script.xfail.as_ref())
    }

    /// Returns the interpreter's context and the session.
    pub fn borrow_context(&mut self) -> (CaseContext<'_>, &mut dyn Session) {
        let context = CaseContext {
            labels: &self.test.workspace.labels,
            launch: &self.launch_config,
            terminal: &self.terminal,
            spawned_process: &self.spawned_process,
            features: self.test.features,
            test_directory: self.test.test_directory,
            files: &self.test.workspace.files,
        };
        (context, &mut *self.session)
    }

    /// Ends the session, and adds the artifacts and any cleanup error to `attempt`.
    pub fn close(self, mut attempt: Attempt, allows_reuse: bool, lease: &mut dyn Lease) -> Attempt {
        let mut replay = None;
        if attempt.outcome.verdict != Verdict::Pass {
            replay = Some(
                attempt
                    .outcome
                    .replay
                    .take()
                    .unwrap_or_else(|| self.session.create_replay()),
            );
        }
        let mut cleanup_result = self.session.close(allows_reuse && replay.is_none());
        if let Some(mut process) = self.spawned_process.into_inner()
            && let Err(error) = process.kill()
            && cleanup_result.is_ok()
        {
            cleanup_result = Err(error.into());
        }
        if let Err(error) = cleanup_result {
            if matches!(&error, SessionError::Io(error) if error.kind() == io::ErrorKind::ResourceBusy)
            {
                lease.disable_device();
            }
            if attempt.outcome.verdict.is_failure(false) {
                attempt.outcome = attempt.outcome.with_note("clean-up", error);
            } else {
                attempt.outcome = convert_session_error(error, Stage::Debugger);
            }
        }
        let artifacts = &mut attempt.artifacts;
        artifacts.add_file(
            Artifacts::TRANSCRIPT,
            self.launch_config.transcript.get_text(),
        );
        artifacts.add_file(Artifacts::OUTPUT, self.terminal.get_output());
        if let Some(replay) = replay {
            let workspace = self.test.workspace;
            let stdin = &self.test.loaded_test.test.directives.stdin;
            let stdin = workspace
                .files
                .expand_string(stdin.as_deref().unwrap_or_default());
            let mut setup = workspace.format_replay_setup(&replay);
            for (name, value) in &self.test.loaded_test.test.directives.debugger_env {
                let assignment = format!("{name}={}", workspace.files.expand_string(value));
                setup += &format!("export {}\n", quote_shell_argument(assignment));
            }
            artifacts.add_file(
                Artifacts::REPLAY,
                format!("{REPLAY_SCRIPT_HEADER}{setup}{}\n", replay.shell),
            );
            artifacts.add_file(STDIN_FILE, stdin);
            artifacts.files.extend(replay.files);
        }
        attempt
    }
}
