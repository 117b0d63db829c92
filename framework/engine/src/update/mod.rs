//! Implements `--update`, which replaces the placeholder in `expect A == ?` with the observed value.
//!
//! The interpreter records an [`Observation`] each time that it executes a placeholder. After the
//! run, `expression` finds one expression that equals all observations of a placeholder, and
//! `rewrite` edits the test file.

mod expression;
mod formula;
mod rewrite;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dbgtest_core::diagnostic::{Diagnostic, Span};
use dbgtest_core::event::CaseResult;
use dbgtest_core::lane::Lane;
use dbgtest_script::ScriptValue;

use self::expression::{CaseObservation, find_expression};
use crate::diagnostic::FileDiagnostic;
use crate::outcome::Outcome;
use crate::plan::Case;
use crate::suite::{Suite, TestFile};

/// The value that one execution of `expect A == ?` read.
#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    /// A span whose last `?` is the placeholder.
    pub span: Span,
    /// The value of the operand.
    pub value: ScriptValue,
    /// The value of the statement's `within` clause.
    pub tolerance: Option<ScriptValue>,
    /// The current lane of the enclosing lane loop.
    pub lane: Option<Lane>,
    /// The name and the value of the counter of each enclosing range loop.
    pub counters: Vec<(String, i128)>,
}

/// The observations of each case whose checks passed, by case name.
#[derive(Debug, Default)]
pub struct ObservationLog(Mutex<HashMap<String, Vec<Observation>>>);

impl ObservationLog {
    /// Moves the observations of `outcome` to the log. Those of a failed case may be incomplete or
    /// wrong, and are omitted.
    pub(crate) fn record_outcome(&self, case: &Case, outcome: &mut Outcome) {
        let observations = std::mem::take(&mut outcome.observations);
        if !observations.is_empty() && !outcome.verdict.is_failure(false) {
            self.lock_cases().insert(case.format_name(), observations);
        }
    }

    fn lock_cases(&self) -> MutexGuard<'_, HashMap<String, Vec<Observation>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes each file of `suite` that has a placeholder malformed, for a run without `--update`.
pub fn reject_placeholders(suite: &mut Suite) {
    for file in &mut suite.files {
        let mut diagnostics = Vec::new();
        for loaded_test in &file.tests {
            for span in loaded_test.test.body.list_placeholders() {
                let diagnostic = Diagnostic::new(span, "the check has `?` instead of a value");
                diagnostics.push(diagnostic.with_help(
                    "write the expected value, or run `dbgtest --update` to fill in the value",
                ));
            }
        }
        if diagnostics.is_empty() {
            continue;
        }
        let diagnostics = dbgtest_script::sort_diagnostics(diagnostics).into_iter();
        *file = Arc::new(TestFile {
            name: file.name.clone(),
            source: file.source.clone(),
            directory_config: Arc::clone(&file.directory_config),
            language: file.language.clone(),
            tests: Vec::new(),
            diagnostics: diagnostics
                .map(|diagnostic| file.source.locate_diagnostic(diagnostic))
                .collect(),
        });
    }
}

/// The placeholders of one file.
struct FilePlaceholders {
    file: Arc<TestFile>,
    /// The names of the cases of each placeholder's test, by the placeholder's offset.
    case_names: BTreeMap<usize, Vec<String>>,
}

/// The results of an update.
#[derive(Debug, Default)]
pub struct UpdateSummary {
    /// The path of each modified file, with the number of values written.
    pub updated_files: Vec<(PathBuf, usize)>,
    /// The reason for each placeholder or file that is unchanged.
    pub errors: Vec<FileDiagnostic>,
}

/// Fills in the placeholders of the cases of one run.
#[derive(Default)]
pub struct Updater {
    /// The files by canonical path, since symbolic links can give one file several names.
    files: BTreeMap<PathBuf, FilePlaceholders>,
    /// Whether each case with a placeholder has completed without a failure.
    has_succeeded: HashMap<String, bool>,
    errors: Vec<FileDiagnostic>,
}

impl Updater {
    /// Finds the placeholders of `cases`.
    pub fn new(cases: &[Case]) -> Self {
        let mut updater = Self::default();
        for case in cases {
            // A case without a debugger does not execute the script.
            if let Some(loaded_test) = case.get_test()
                && case.kind.get_target_names().is_some()
            {
                for span in loaded_test.test.body.list_placeholders() {
                    updater.add_placeholder(case, span);
                }
            }
        }
        updater
    }

    fn add_placeholder(&mut self, case: &Case, span: Span) {
        let source = &case.file.source;
        let Some(offset) = find_placeholder_offset(&source.text, span) else {
            let message = "the `?` is a matrix value, which --update cannot replace";
            let error = source.locate_diagnostic(Diagnostic::new(span, message));
            if !self.errors.contains(&error) {
                self.errors.push(error);
            }
            return;
        };
        let path = source.path.canonicalize();
        let entry = self.files.entry(path.unwrap_or(source.path.clone()));
        let placeholders = entry.or_insert_with(|| FilePlaceholders {
            file: Arc::clone(&case.file),
            case_names: BTreeMap::new(),
        });
        let case_names = placeholders.case_names.entry(offset).or_default();
        case_names.push(case.format_name());
        self.has_succeeded.insert(case.format_name(), false);
    }

    /// Records the `result` of a case.
    pub fn record_result(&mut self, result: &CaseResult) {
        if let Some(has_succeeded) = self.has_succeeded.get_mut(&result.name) {
            *has_succeeded =
                !result.verdict.is_failure(false) && !result.get_details().skipped_by_fail_fast;
        }
    }

    /// Replaces each placeholder whose observations in `log` agree.
    pub fn write_files(self, log: &ObservationLog) -> UpdateSummary {
        let observations = log.lock_cases();
        let mut summary = UpdateSummary {
            errors: self.errors.clone(),
            ..UpdateSummary::default()
        };
        for (path, placeholders) in &self.files {
            let source = &placeholders.file.source;
            let mut replacements = BTreeMap::new();
            for (&offset, case_names) in &placeholders.case_names {
                match self.resolve_placeholder(&source.text, offset, case_names, &observations) {
                    Ok(text) => {
                        replacements.insert(offset, text);
                    }
                    Err(mut diagnostic) => {
                        diagnostic.span = Span {
                            start: offset,
                            end: offset + 1,
                        };
                        summary.errors.push(source.locate_diagnostic(diagnostic));
                    }
                }
            }
            if replacements.is_empty() {
                continue;
            }
            match rewrite::replace_placeholders(path, &source.text, &replacements) {
                Ok(()) => summary
                    .updated_files
                    .push((source.path.clone(), replacements.len())),
                Err(error) => summary.errors.push(error),
            }
        }
        summary
    }

    /// Returns the replacement of the placeholder at `offset` in `text`. An error has no span.
    fn resolve_placeholder(
        &self,
        text: &str,
        offset: usize,
        case_names: &[String],
        observations: &HashMap<String, Vec<Observation>>,
    ) -> Result<String, Diagnostic> {
        let mut selected = Vec::new();
        for case_name in case_names {
            if !self.has_succeeded[case_name] {
                let message = format!("the `?` is unchanged, because {case_name} did not pass");
                return Err(Diagnostic::new(Span::default(), message)
                    .with_help("fix the case, or exclude the case with --filter"));
            }
            for observation in observations.get(case_name).into_iter().flatten() {
                if find_placeholder_offset(text, observation.span) == Some(offset) {
                    selected.push(CaseObservation {
                        case_name,
                        observation,
                    });
                }
            }
        }
        find_expression(&selected)
    }
}

/// Returns the offset of the placeholder in `span`. After a matrix value or a line break, the
/// parser's span covers the rest of the statement.
fn find_placeholder_offset(text: &str, span: Span) -> Option<usize> {
    Some(span.start + text.get(span.start..span.end)?.rfind('?')?)
}
