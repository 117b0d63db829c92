//! The result of executing a test's statements, before the engine resolves the span to a file
//! location and reports the case.

use dbgtest_core::audit::AuditDetails;
use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::{LaneResult, Stage, Verdict};
use dbgtest_core::session::{Replay, TargetOrigin};
use dbgtest_core::stop::{BreakpointLocation, Frame, TargetKind};
use dbgtest_core::tool::ToolUnavailableError;

use crate::message::{Message, Note};
use crate::update::Observation;

/// The result of one attempt to run a case.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// The verdict of the attempt.
    pub verdict: Verdict,
    /// The stage that failed, if any.
    pub stage: Option<Stage>,
    /// The failure message, or the reason for a skip or an expected failure.
    pub message: Option<Message>,
    /// The range of the script that `message` refers to.
    pub span: Option<Span>,
    /// The evidence and the suggested remedies, in display order.
    pub notes: Vec<Note>,
    /// The result of each lane, if a lane loop failed.
    pub lanes: Vec<LaneResult>,
    /// The values that `expect A == ?` read.
    pub observations: Vec<Observation>,
    /// The origin of the GPU target, if the debugger had a GPU target.
    pub gpu_target: Option<TargetOrigin>,
    /// The debug info query that attributes the failure to the compiler or the debugger.
    pub diagnosis_query: Option<DiagnosisQuery>,
    /// The script that reproduces the failure, if the session ran further commands afterwards.
    pub replay: Option<Replay>,
    /// The number of statements that `on` blocks omitted.
    pub omitted_statement_count: usize,
    /// The results of the case's audits, if an audit completed its runs.
    pub audit: Option<Box<AuditDetails>>,
}

/// The subject of a failure, which the diagnosis looks up in the debug info.
#[derive(Debug, Clone, PartialEq)]
pub enum DiagnosisQuery {
    /// The debugger did not stop at the breakpoint location.
    MissedBreakpoint(TargetKind, BreakpointLocation),
    /// The debugger did not report the expected value of the expression in the frame.
    Expression(TargetKind, String, Frame, ObservedValue),
}

/// The debugger's result for an expression that did not have the expected value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObservedValue {
    /// The debugger reported a different value.
    Different,
    /// The debugger reported the value as optimized out or unreadable.
    Unavailable,
}

impl Outcome {
    /// Returns the outcome of a case whose checks all passed.
    pub fn pass() -> Self {
        Self {
            verdict: Verdict::Pass,
            stage: None,
            message: None,
            span: None,
            notes: Vec::new(),
            lanes: Vec::new(),
            observations: Vec::new(),
            gpu_target: None,
            diagnosis_query: None,
            replay: None,
            omitted_statement_count: 0,
            audit: None,
        }
    }

    /// Returns the outcome of a case that was skipped for `reason`.
    pub fn skip(reason: impl Into<Message>) -> Self {
        Self {
            verdict: Verdict::Skip,
            message: Some(reason.into()),
            ..Self::pass()
        }
    }

    /// Returns the outcome of a case that failed at `stage`.
    pub fn new_failure(verdict: Verdict, stage: Stage, message: impl Into<Message>) -> Self {
        Self {
            verdict,
            stage: Some(stage),
            message: Some(message.into()),
            ..Self::pass()
        }
    }

    /// Returns the outcome of a case that requires an unavailable tool or device.
    pub fn from_unavailable_tool(stage: Stage, error: &ToolUnavailableError) -> Self {
        Self::new_failure(Verdict::Error, stage, &error.cause).with_help(&error.help)
    }

    /// Sets the range of the script that the message refers to.
    #[must_use]
    pub fn with_span(mut self, span: Span) -> Self {
        self.span = Some(span);
        self
    }

    /// Appends a note with `text` about `topic`.
    #[must_use]
    pub fn with_note(mut self, topic: impl Into<String>, text: impl ToString) -> Self {
        self.notes.push(Note::new(topic, text));
        self
    }

    /// Appends the suggested remedy `help`.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.notes.push(Note::Help(help.into()));
        self
    }

    /// Returns the text of the message, which is empty if the outcome has no message.
    pub fn format_message(&self) -> String {
        match &self.message {
            Some(message) => message.to_string(),
            None => String::new(),
        }
    }

    /// Returns the text of each note.
    pub fn format_notes(&self) -> Vec<String> {
        self.notes.iter().map(Note::to_string).collect()
    }
}
