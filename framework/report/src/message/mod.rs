//! The typed messages and notes of an outcome, and their rendering as text.
//!
//! A check records the kind of failure and the operands. The `Display` implementations of this
//! module produce the text that `results.jsonl` stores and that known-failure entries match.

mod debug_info;

use std::fmt;

pub use debug_info::{DebugInfoMismatch, MAX_LISTED_ITEMS, format_line, format_list};

/// The cause of a failure, or the reason for a skip or an expected failure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    /// A check observed something other than the expected value, stop or frame.
    Mismatch {
        /// A noun phrase for the expected value, stop or frame.
        expected: String,
        /// The result that the debugger reported.
        actual: Actual,
    },
    /// An element or member of an aggregate failed a comparison.
    Element {
        /// The path of the element or member, such as `[2].x`.
        path: String,
        /// The failure of the element or member.
        cause: Box<Message>,
    },
    /// A pattern does not match a reply, an error message or the program's output.
    NoMatch {
        /// The name of the searched text, such as `reply`.
        subject: &'static str,
        /// The regular expression.
        pattern: String,
        /// Whether the searched text is empty.
        is_empty: bool,
    },
    /// An operation on the debugger did not complete.
    Operation {
        /// A verb phrase that names the operation.
        operation: String,
        /// The cause of the failure.
        error: OperationError,
    },
    /// A check in a lane loop failed on some lanes.
    FailedLanes {
        /// The number of lanes that failed the check.
        failure_count: usize,
        /// The number of lanes on which the loop's body ran.
        visited_count: usize,
        /// The name of each wave that has a failed lane.
        waves: Vec<String>,
    },
    /// The number of lanes that reached a lane loop's location differs from the loop's count.
    LaneCount {
        /// The loop's count.
        expected: usize,
        /// The number of lanes that arrived.
        actual: usize,
    },
    /// A static check failed.
    DebugInfo(DebugInfoMismatch),
    /// A cause without operands to compare, or text from a tool or a test.
    Text(String),
}

/// The observed side of a [`Message::Mismatch`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actual {
    /// A formatted value or frame.
    Value(String),
    /// The value has no location at the current address.
    OptimizedOut,
    /// The debugger could not read the value, for the given reason.
    Unreadable(String),
    /// A clause that describes a stop or a state, such as `the program exited with status 1`.
    Event(String),
}

/// The cause of a [`Message::Operation`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OperationError {
    /// The debugger reported the given error.
    Refused(String),
    /// dbgtest rejected the request, for the given reason.
    Invalid(String),
    /// The deadline expired.
    TimedOut,
}

/// An additional line of an outcome.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// A suggested remedy.
    Help(String),
    /// Evidence for the message.
    Detail {
        /// The subject of the evidence, such as `stack` or `output`.
        topic: String,
        /// The evidence.
        text: String,
    },
}

impl Message {
    /// Creates a [`Message::Mismatch`].
    pub fn new_mismatch(expected: impl ToString, actual: Actual) -> Self {
        Self::Mismatch {
            expected: expected.to_string(),
            actual,
        }
    }
}

impl Note {
    /// Creates a [`Note::Detail`].
    pub fn new(topic: impl Into<String>, text: impl ToString) -> Self {
        Self::Detail {
            topic: topic.into(),
            text: text.to_string(),
        }
    }
}

impl From<DebugInfoMismatch> for Message {
    fn from(mismatch: DebugInfoMismatch) -> Self {
        Self::DebugInfo(mismatch)
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch { expected, actual } => write!(f, "expected {expected}, {actual}"),
            Self::Element { path, cause } => write!(f, "at {path}: {cause}"),
            Self::NoMatch {
                subject,
                pattern,
                is_empty,
            } => {
                let qualifier = if *is_empty { " is empty and" } else { "" };
                write!(f, "the {subject}{qualifier} does not match /{pattern}/")
            }
            Self::Operation { operation, error } => match error {
                OperationError::Refused(reason) => {
                    write!(f, "the debugger could not {operation}: {reason}")
                }
                OperationError::Invalid(reason) => write!(f, "cannot {operation}: {reason}"),
                OperationError::TimedOut => write!(f, "timed out trying to {operation}"),
            },
            Self::FailedLanes {
                failure_count,
                visited_count,
                waves,
            } => {
                write!(f, "failed on {failure_count} of {visited_count} lanes, ")?;
                match waves.as_slice() {
                    [wave] => write!(f, "all in {wave}"),
                    _ => write!(f, "in {} waves", waves.len()),
                }
            }
            Self::LaneCount { expected, actual } if actual < expected => {
                write!(f, "only {actual} of {expected} lanes arrived")
            }
            Self::LaneCount { expected, actual } => {
                write!(f, "expected {expected} lanes, but {actual} have arrived")
            }
            Self::DebugInfo(mismatch) => mismatch.fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Actual {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "got {value}"),
            Self::OptimizedOut => f.write_str("but the value is optimized out"),
            Self::Unreadable(reason) => {
                write!(f, "but the debugger cannot read the value: {reason}")
            }
            Self::Event(event) => write!(f, "but {event}"),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Help(text) => write!(f, "help: {text}"),
            Self::Detail { topic, text } => write!(f, "{topic}: {text}"),
        }
    }
}
