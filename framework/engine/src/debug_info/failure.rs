//! The failure of a debug info check.

use std::fmt::Display;

use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::{Stage, Verdict};

use dbgtest_debuginfo::{Image, Problem};

pub(super) use crate::message::{MAX_LISTED_ITEMS, format_line, format_list};
use crate::message::{Message, Note};
use crate::outcome::Outcome;

/// The reason why a check is false or cannot be evaluated.
#[derive(Debug)]
pub(super) struct CheckFailure {
    pub(super) message: Message,
    pub(super) notes: Vec<Note>,
}

impl CheckFailure {
    pub(super) fn new(message: impl Into<Message>) -> Self {
        Self {
            message: message.into(),
            notes: Vec::new(),
        }
    }

    /// Appends a note with `text` about `topic`.
    #[must_use]
    pub(super) fn with_note(mut self, topic: &str, text: impl ToString) -> Self {
        self.notes.push(Note::new(topic, text));
        self
    }

    /// Appends the suggested remedy `help`.
    #[must_use]
    pub(super) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.notes.push(Note::Help(help.into()));
        self
    }

    /// Appends a note that lists `items` after `title`.
    #[must_use]
    pub(super) fn with_list(
        self,
        title: &str,
        items: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        self.with_note(title, format_list(items))
    }

    /// Prepends a note that names `image`.
    #[must_use]
    pub(super) fn with_image(mut self, image: &Image) -> Self {
        self.notes.insert(0, Note::new("in", image));
        self
    }

    /// Converts the failure to a failing `Outcome` for the statement at `span`.
    pub(super) fn into_outcome_at(self, span: Span) -> Box<Outcome> {
        Box::new(Box::<Outcome>::from(self).with_span(span))
    }
}

impl From<CheckFailure> for Box<Outcome> {
    fn from(failure: CheckFailure) -> Self {
        Box::new(Outcome {
            notes: failure.notes,
            ..Outcome::new_failure(Verdict::Fail, Stage::DebugInfo, failure.message)
        })
    }
}

impl From<Problem> for CheckFailure {
    fn from(error: Problem) -> Self {
        Self::new("the debug info cannot be read").with_note("problem", error)
    }
}
