//! Accumulates the classes of values and the differences in stops, by line and variable.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dbgtest_core::audit::{AuditCounts, ValueClass};
use dbgtest_core::value::Value;

use super::code::LineId;
use super::sampling::ThreadKey;
use super::scalars::is_address;
use super::trace::{Site, Snapshot};

/// A stop of the subject.
#[derive(Clone, Copy)]
pub(super) struct StopPosition {
    pub thread: ThreadKey,
    pub site: Site,
    /// The number of earlier stops of the thread on the line.
    pub line_hit: u32,
    /// See [`Snapshot::breakpoint_hit`].
    pub breakpoint_hit: Option<u32>,
    pub stop_index: u64,
}

impl StopPosition {
    pub fn new(thread: ThreadKey, snapshot: &Snapshot) -> Self {
        Self {
            thread,
            site: snapshot.site,
            line_hit: snapshot.line_hit,
            breakpoint_hit: snapshot.breakpoint_hit,
            stop_index: snapshot.stop_index,
        }
    }

    /// Formats the lane and the hit, as in `hit 2 on block(0) thread(5)`.
    pub fn format_hit(&self) -> String {
        format!("hit {} on {}", self.line_hit + 1, self.thread)
    }
}

/// A scalar of the subject that is unavailable or differs from the reference.
#[derive(Clone)]
pub(super) struct ValueFinding {
    pub class: ValueClass,
    pub position: StopPosition,
    /// The expression of the scalar, such as `points[2].x`.
    pub expression: String,
    pub expected: Value,
    /// The subject's value, or `None` if the scalar is missing.
    pub actual: Option<Value>,
    /// Whether `expected` is from the same hit, as opposed to any hit of the line.
    pub is_aligned: bool,
}

impl ValueFinding {
    /// Describes the difference, without the position.
    pub fn format_difference(&self) -> String {
        let actual = match &self.actual {
            None => "missing".to_owned(),
            Some(Value::OptimizedOut) => "optimized out".to_owned(),
            Some(value) => value.to_string(),
        };
        let expected = match &self.expected {
            value @ Value::Pointer { text: None, .. } if is_address(value) => "not null".to_owned(),
            value => value.to_string(),
        };
        let expression = &self.expression;
        match (self.is_aligned, self.class) {
            (false, ValueClass::Wrong) => {
                format!("`{expression}` is {actual}, and never has that value in the reference")
            }
            (false, ValueClass::Stale) => {
                format!("`{expression}` is {actual}, which the reference has only on another line")
            }
            _ => format!("`{expression}` is {actual}, and is {expected} in the reference"),
        }
    }

    /// Returns whether the finding fails the audit of a subject that `is_optimized` describes.
    pub fn is_defect(&self, is_optimized: bool) -> bool {
        !is_optimized || self.class == ValueClass::Wrong
    }

    /// Returns the key by which the most severe and then the earliest finding is the greatest.
    pub fn get_priority(&self) -> (ValueClass, Reverse<u64>) {
        (self.class, Reverse(self.position.stop_index))
    }
}

/// The results of one variable on one line.
#[derive(Default)]
pub(super) struct Cell {
    pub counts: AuditCounts,
    /// The finding with the highest priority.
    pub finding: Option<ValueFinding>,
}

/// A kind of difference in the stops on a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DifferenceKind {
    /// The subject stops less often than the reference.
    Unreached,
    /// The subject stops more often than the reference.
    Extra,
    Backtrace,
}

impl DifferenceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unreached => "unreached line",
            Self::Extra => "extra line",
            Self::Backtrace => "wrong backtrace",
        }
    }
}

/// The first difference of one kind on one line.
pub(super) struct LineDifference {
    pub description: String,
    pub thread: ThreadKey,
    /// The number of hits of the line's breakpoint on `thread` up to the difference, if known.
    pub breakpoint_hit: Option<u32>,
    /// The functions of the reference's backtrace, for [`DifferenceKind::Backtrace`].
    pub expected_functions: Vec<String>,
}

/// The results of one side.
#[derive(Default)]
pub(super) struct Findings {
    /// The cells of each line on which the reference or the subject stopped, by variable.
    pub cells: BTreeMap<LineId, BTreeMap<String, Cell>>,
    pub differences: BTreeMap<(LineId, DifferenceKind), LineDifference>,
    /// The number of differing values that the sampled reference can neither confirm nor refute.
    pub unverified_count: u64,
}

impl Findings {
    /// Returns the cell of `variable` on `line`.
    pub fn get_cell(&mut self, line: LineId, variable: &str) -> &mut Cell {
        let cells = self.cells.entry(line).or_default();
        cells.entry(variable.to_owned()).or_default()
    }

    /// Counts `finding`, which is a scalar of `variable`.
    pub fn add_finding(&mut self, variable: &str, finding: ValueFinding) {
        let cell = self.get_cell(finding.position.site.line, variable);
        cell.counts.add_values(finding.class, 1);
        if cell.finding.as_ref().map(ValueFinding::get_priority) < Some(finding.get_priority()) {
            cell.finding = Some(finding);
        }
    }

    /// Returns the variable and the finding of each cell that has a finding.
    pub fn iter_findings(&self) -> impl Iterator<Item = (&str, &ValueFinding)> {
        let cells = self.cells.values().flatten();
        cells.filter_map(|(variable, cell)| Some((variable.as_str(), cell.finding.as_ref()?)))
    }

    /// Returns whether the findings contain a defect of a subject that `is_optimized` describes.
    pub fn has_mismatch(&self, is_optimized: bool) -> bool {
        let mut findings = self.iter_findings();
        findings.any(|(_, finding)| finding.is_defect(is_optimized))
            || !(is_optimized || self.differences.is_empty())
    }
}
