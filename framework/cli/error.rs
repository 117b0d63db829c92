//! The errors that abort a command, and the exit codes.

use std::io;

use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_report::{LogError, OutputDirectoryError, ReportError};

/// The exit codes of the `dbgtest` command.
pub mod exit_code {
    /// The command succeeded.
    pub const SUCCESS: u8 = 0;
    /// A case failed, or the checked input has a defect.
    pub const FAILURE: u8 = 1;
    /// The usage, the configuration or an input is invalid.
    pub const USAGE: u8 = 2;
    /// No case ran, or a requirement is not met.
    pub const NOTHING_RAN: u8 = 3;
    /// With `--bisect`, a debugger or a compiler cannot run. `git bisect run` skips the revision.
    pub const UNTESTABLE: u8 = 125;
    /// Added to the number of the signal that interrupted a run.
    pub const SIGNAL_BASE: u8 = 128;
}

/// An error that prevents all tests from running.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options, the configuration or an input file is invalid.
    #[error(transparent)]
    Usage(#[from] FileDiagnostic),
    /// A debugger, a compiler or another tool that the options name is missing or broken.
    #[error(transparent)]
    UnusableTool(FileDiagnostic),
    /// There is nothing to run, or the host does not meet a requirement.
    #[error(transparent)]
    NothingRan(FileDiagnostic),
    /// Results could not be read or written.
    #[error(transparent)]
    Report(#[from] ReportError),
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<OutputDirectoryError> for Error {
    fn from(error: OutputDirectoryError) -> Self {
        Self::Report(error.into())
    }
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        Self::Report(error.into())
    }
}

impl Error {
    /// Returns the exit status of a command. `is_bisecting` is the value of `--bisect`.
    pub(crate) fn get_exit_code(&self, is_bisecting: bool) -> u8 {
        match self {
            Self::UnusableTool(_) | Self::NothingRan(_) if is_bisecting => exit_code::UNTESTABLE,
            Self::NothingRan(_) => exit_code::NOTHING_RAN,
            _ => exit_code::USAGE,
        }
    }

    pub(crate) fn into_diagnostic(self) -> FileDiagnostic {
        match self {
            Self::Usage(diagnostic)
            | Self::UnusableTool(diagnostic)
            | Self::NothingRan(diagnostic) => diagnostic,
            error => FileDiagnostic::new(error.to_string()),
        }
    }
}
