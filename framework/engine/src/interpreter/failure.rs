//! Converts session errors, failed checks and errors in a test to outcomes.

use std::fmt::Display;
use std::io::ErrorKind;

use dbgtest_core::diagnostic::{Diagnostic, Span};
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::session::SessionError;

use crate::message::{Message, Note, OperationError};
use crate::outcome::Outcome;

/// A value, or the outcome that aborts the current statement.
pub(super) type StatementResult<T> = Result<T, Box<Outcome>>;

/// Returns the outcome of a case whose session returned `error` during `stage`.
pub fn convert_session_error(error: SessionError, stage: Stage) -> Outcome {
    let message = error.to_string();
    match error {
        SessionError::Refused(_)
        | SessionError::InvalidRequest(_)
        | SessionError::InvalidState(_) => create_failure(stage, message),
        SessionError::InvalidExpression(_) => {
            Outcome::new_failure(Verdict::Error, Stage::Parse, message)
        }
        SessionError::Unsupported(_) => Outcome::skip(message),
        SessionError::Launch(_) => Outcome::new_failure(Verdict::Error, Stage::Launch, message),
        SessionError::TimedOut => Outcome::new_failure(Verdict::Timeout, stage, message),
        SessionError::Crashed(_) => Outcome::new_failure(Verdict::Crash, Stage::Debugger, message),
        SessionError::Cancelled => Outcome {
            verdict: Verdict::Error,
            message: Some(message.into()),
            ..Outcome::pass()
        },
        SessionError::Io(error) => {
            let mut outcome = Outcome::new_failure(Verdict::Error, stage, message);
            if matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded
            ) {
                outcome = outcome.with_help(format!(
                    "free disk space in {}, or set TMPDIR",
                    std::env::temp_dir().display()
                ));
            }
            outcome
        }
    }
}

/// Returns the outcome of a failed check.
pub(super) fn create_failure(stage: Stage, message: impl Into<Message>) -> Outcome {
    Outcome::new_failure(Verdict::Fail, stage, message)
}

/// Returns the outcome of an error in the test's script, which `xfail` does not cover.
pub(super) fn create_test_error(span: Span, message: impl Into<Message>) -> Box<Outcome> {
    Box::new(Outcome::new_failure(Verdict::Error, Stage::Parse, message).with_span(span))
}

impl From<Diagnostic> for Outcome {
    fn from(diagnostic: Diagnostic) -> Self {
        let mut outcome = *create_test_error(diagnostic.span, diagnostic.message);
        if let Some(help) = diagnostic.help {
            outcome.notes.push(Note::Help(help));
        }
        outcome
    }
}

/// Adds the attempted operation to a session error.
pub(super) trait OrFail<T> {
    /// Converts an error to an outcome at `stage`. `operation` is a verb phrase that completes
    /// "the debugger could not", "cannot" and "timed out trying to".
    fn or_fail(self, stage: Stage, operation: impl Display) -> StatementResult<T>;
}

impl<T, E: Into<SessionError>> OrFail<T> for Result<T, E> {
    fn or_fail(self, stage: Stage, operation: impl Display) -> StatementResult<T> {
        let error = match self {
            Ok(value) => return Ok(value),
            Err(error) => error.into(),
        };
        let operation_error = match &error {
            SessionError::Refused(reason) => OperationError::Refused(reason.clone()),
            SessionError::InvalidRequest(_)
            | SessionError::InvalidState(_)
            | SessionError::InvalidExpression(_) => OperationError::Invalid(error.to_string()),
            SessionError::TimedOut => OperationError::TimedOut,
            _ => return Err(convert_session_error(error, stage).into()),
        };
        let mut outcome = convert_session_error(error, stage);
        outcome.message = Some(Message::Operation {
            operation: operation.to_string(),
            error: operation_error,
        });
        Err(outcome.into())
    }
}

/// Returns one note for each of the last non-blank lines of `text`, with the given `topic`.
pub(crate) fn quote_last_lines(topic: &str, text: &str) -> Vec<Note> {
    const MAX_LINE_COUNT: usize = 8;
    const MAX_LINE_LENGTH: usize = 200;
    let mut notes = Vec::new();
    for line in text.lines().rev().filter(|line| !line.trim().is_empty()) {
        if notes.len() == MAX_LINE_COUNT {
            notes.push(Note::new(topic, "…"));
            break;
        }
        let truncated_line = &line[..line.floor_char_boundary(MAX_LINE_LENGTH)];
        notes.push(Note::new(topic, truncated_line));
    }
    notes.reverse();
    notes
}
