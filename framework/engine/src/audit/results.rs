//! Converts the findings of one side to a verdict and to the records of the reports.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use dbgtest_core::audit::{AuditCounts, CellAudit, FunctionAudit, LineAudit};
use dbgtest_core::diagnostic::Span;
use dbgtest_core::event::{Stage, Verdict};
use dbgtest_core::names::matches_function_name;
use dbgtest_core::stop::TargetKind;

use super::code::{CodeMap, LineId, Sources};
use super::compare::SubjectKind;
use super::findings::{DifferenceKind, Findings, LineDifference, ValueFinding};
use super::trace::Termination;
use crate::diagnostic::SourceFile;
use crate::outcome::Outcome;

/// The number of failures after the first that the notes of an outcome describe.
const MAX_NOTE_COUNT: usize = 5;
/// The number of characters of a source line that the record retains.
const MAX_TEXT_LENGTH: usize = 160;

/// The result of auditing one side.
pub(super) struct SideResult {
    pub side: TargetKind,
    pub function: Option<String>,
    pub kind: SubjectKind,
    pub reference_description: String,
    pub coverage: Vec<String>,
    pub has_reference_stop: bool,
    /// The reference's and the subject's termination, if the two differ.
    pub terminations: Option<(Termination, Termination)>,
    /// The exit status of the reference, if the reference exited.
    pub exit_status: Option<i32>,
    pub findings: Findings,
    pub sources: Sources,
    pub reference_code: CodeMap,
    pub subject_code: CodeMap,
}

/// A finding that fails the audit.
#[derive(Clone, Copy)]
pub(super) enum Defect<'a> {
    /// A variable's name and the variable's finding.
    Value(&'a str, &'a ValueFinding),
    Line(LineId, DifferenceKind, &'a LineDifference),
}

impl Defect<'_> {
    pub fn get_line(self) -> LineId {
        match self {
            Self::Value(_, finding) => finding.position.site.line,
            Self::Line(line, ..) => line,
        }
    }
}

impl SideResult {
    /// Returns the first defect of each cell and line, starting with the first wrong value.
    pub fn list_defects(&self) -> Vec<Defect<'_>> {
        let mut findings: Vec<_> = self.findings.iter_findings().collect();
        findings.retain(|(_, finding)| finding.is_defect(self.kind.is_optimized));
        findings.sort_by_key(|(_, finding)| Reverse(finding.get_priority()));
        let mut defects = Vec::new();
        for (variable, finding) in findings {
            defects.push(Defect::Value(variable, finding));
        }
        if !self.kind.is_optimized {
            for (&(line, kind), difference) in &self.findings.differences {
                defects.push(Defect::Line(line, kind, difference));
            }
        }
        defects
    }

    /// Returns the audited function, if `line` is in a callee of that function.
    pub fn find_enclosing_caller(&self, line: LineId) -> Option<&str> {
        let name = self.function.as_deref()?;
        let function = self.reference_code.get_function_name(line)?;
        (!matches_function_name(name, &function)).then_some(name)
    }

    pub fn sum_counts(&self) -> AuditCounts {
        let mut counts = AuditCounts::default();
        for cell in self.findings.cells.values().flat_map(BTreeMap::values) {
            counts.add_counts(cell.counts);
        }
        counts
    }

    /// Returns the failure of this side, if any. A defect in `test_file` gets the span of its line.
    pub fn find_failure(&self, test_file: &SourceFile) -> Option<Outcome> {
        let defects = self.list_defects();
        let termination = self.terminations.as_ref().map(|(expected, actual)| {
            format!("the subject {actual}, but the reference {expected}")
        });
        let Some(&defect) = defects.first() else {
            return termination.map(|text| Outcome::new_failure(Verdict::Fail, Stage::Exit, text));
        };
        let stage = match defect {
            Defect::Line(_, DifferenceKind::Unreached | DifferenceKind::Extra, _) => {
                Stage::Breakpoint
            }
            _ => Stage::Value,
        };
        let mut outcome = Outcome::new_failure(Verdict::Fail, stage, self.format_defect(defect));
        outcome.span = self.find_span(defect.get_line(), &test_file.path, &test_file.text);
        if let Defect::Value(variable, finding) = defect {
            outcome = outcome.with_note("debug info", self.describe_location(variable, finding));
        }
        for &defect in defects.iter().skip(1).take(MAX_NOTE_COUNT) {
            outcome = outcome.with_note("also", self.format_defect(defect));
        }
        if let Some(count @ 1..) = defects.len().checked_sub(MAX_NOTE_COUNT + 1) {
            outcome = outcome.with_note("also", format!("{count} more in the HTML report"));
        }
        if let Some(text) = termination {
            outcome = outcome.with_note("exit", text);
        }
        Some(outcome)
    }

    fn find_span(&self, line: LineId, path: &Path, text: &str) -> Option<Span> {
        if self.sources.paths[line.file_index] != path {
            return None;
        }
        let mut lines = text.split_inclusive('\n');
        let earlier_lines = lines.by_ref().take(line.number.saturating_sub(1) as usize);
        let offset: usize = earlier_lines.map(str::len).sum();
        let line_text = lines.next()?.trim_end();
        Some(Span {
            start: offset + line_text.len() - line_text.trim_start().len(),
            end: offset + line_text.len(),
        })
    }

    pub fn format_defect(&self, defect: Defect<'_>) -> String {
        let line = self.sources.format_line(defect.get_line());
        match defect {
            Defect::Value(_, finding) => format!(
                "{} value at {line}, {}: {}",
                finding.class.name().replace('_', "-"),
                finding.position.format_hit(),
                finding.format_difference()
            ),
            Defect::Line(_, kind, difference) => {
                format!("{} at {line}: {}", kind.name(), difference.description)
            }
        }
    }

    fn describe_location(&self, variable: &str, finding: &ValueFinding) -> String {
        let site = finding.position.site;
        self.subject_code
            .describe_location(variable, site.line, site.address)
    }

    /// Returns the record of each function that has a stop, in source order.
    pub fn list_functions(&self) -> Vec<FunctionAudit> {
        let mut functions: Vec<(LineId, FunctionAudit)> = Vec::new();
        for &line in self.findings.cells.keys() {
            let name = self.reference_code.get_function_name(line);
            let name = name.or_else(|| self.subject_code.get_function_name(line));
            let name = name.unwrap_or_default();
            let existing_index = functions.iter().position(|(last_line, function)| {
                function.name == name && last_line.file_index == line.file_index
            });
            let index = existing_index.unwrap_or(functions.len());
            if existing_index.is_none() {
                let function = FunctionAudit {
                    name,
                    side: self.side.to_string(),
                    file: self.sources.format_path(line.file_index),
                    ..FunctionAudit::default()
                };
                functions.push((line, function));
            }
            let (last_line, function) = &mut functions[index];
            // A short gap between two stops is shown as context.
            if line.number - last_line.number <= 8 {
                for number in last_line.number + 1..line.number {
                    function
                        .lines
                        .push(self.create_context_line(LineId { number, ..line }));
                }
            }
            *last_line = line;
            let record = self.create_line_record(line);
            for cell in &record.cells {
                function.counts.add_counts(cell.counts);
            }
            function.lines.push(record);
        }
        functions
            .into_iter()
            .map(|(_, function)| function)
            .collect()
    }

    fn create_context_line(&self, line: LineId) -> LineAudit {
        let text = self.sources.get_text(line).trim_end();
        LineAudit {
            line: line.number,
            text: text.chars().take(MAX_TEXT_LENGTH).collect(),
            ..LineAudit::default()
        }
    }

    fn create_line_record(&self, line: LineId) -> LineAudit {
        let mut record = self.create_context_line(line);
        let keys = (line, DifferenceKind::Unreached)..=(line, DifferenceKind::Backtrace);
        for ((_, kind), difference) in self.findings.differences.range(keys) {
            let text = format!("{}: {}", kind.name(), difference.description);
            record.differences.push(text);
        }
        for (variable, cell) in &self.findings.cells[&line] {
            let example = cell.finding.as_ref().map(|finding| {
                format!(
                    "{}: {}; debug info: {}",
                    finding.position.format_hit(),
                    finding.format_difference(),
                    self.describe_location(variable, finding)
                )
            });
            record.cells.push(CellAudit {
                variable: variable.clone(),
                counts: cell.counts,
                example,
            });
        }
        record
    }
}
