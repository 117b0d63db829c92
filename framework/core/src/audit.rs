//! The results of an audit, as `results.jsonl` records them.

use serde::{Deserialize, Serialize};

/// The class of one scalar value of the subject. The order is that of increasing severity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ValueClass {
    /// The value is uninitialised, is an address, or depends on scheduling.
    Indeterminate,
    /// The value equals the reference's value.
    Match,
    /// The variable has no readable location.
    OptimizedOut,
    /// The debugger lists no such variable, member or element.
    Missing,
    /// The variable has the value at another point of the same call.
    Stale,
    /// The variable never has the value in the call.
    Wrong,
}

impl ValueClass {
    /// Every class, in display order.
    pub const ALL: [Self; 6] = [
        Self::Match,
        Self::Indeterminate,
        Self::OptimizedOut,
        Self::Missing,
        Self::Stale,
        Self::Wrong,
    ];

    /// Returns the key of the class in `results.jsonl`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::Indeterminate => "indeterminate",
            Self::OptimizedOut => "optimized_out",
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::Wrong => "wrong",
        }
    }
}

/// The number of values in each [`ValueClass`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditCounts {
    /// The count of [`ValueClass::Match`].
    #[serde(rename = "match")]
    pub matched: u64,
    /// The count of [`ValueClass::Indeterminate`].
    pub indeterminate: u64,
    /// The count of [`ValueClass::OptimizedOut`].
    pub optimized_out: u64,
    /// The count of [`ValueClass::Missing`].
    pub missing: u64,
    /// The count of [`ValueClass::Stale`].
    pub stale: u64,
    /// The count of [`ValueClass::Wrong`].
    pub wrong: u64,
}

impl AuditCounts {
    /// Returns the number of values in `class`.
    pub fn get_count(mut self, class: ValueClass) -> u64 {
        *self.get_counter(class)
    }

    /// Adds `count` values to `class`.
    pub fn add_values(&mut self, class: ValueClass, count: u64) {
        let counter = self.get_counter(class);
        *counter = counter.saturating_add(count);
    }

    /// Adds each count of `other`.
    pub fn add_counts(&mut self, other: Self) {
        for class in ValueClass::ALL {
            self.add_values(class, other.get_count(class));
        }
    }

    /// Returns the number of values that have a location and a determinate reference value.
    pub fn count_available(self) -> u64 {
        self.matched
            .saturating_add(self.stale)
            .saturating_add(self.wrong)
    }

    /// Returns the number of values that are not indeterminate.
    pub fn count_determinate(self) -> u64 {
        self.count_available()
            .saturating_add(self.optimized_out)
            .saturating_add(self.missing)
    }

    /// Returns the percentage of determinate values that have a location, or `None` if no value is
    /// determinate.
    pub fn compute_availability(self) -> Option<f64> {
        match self.count_determinate() {
            0 => None,
            count => Some(100.0 * self.count_available() as f64 / count as f64),
        }
    }

    fn get_counter(&mut self, class: ValueClass) -> &mut u64 {
        match class {
            ValueClass::Match => &mut self.matched,
            ValueClass::Indeterminate => &mut self.indeterminate,
            ValueClass::OptimizedOut => &mut self.optimized_out,
            ValueClass::Missing => &mut self.missing,
            ValueClass::Stale => &mut self.stale,
            ValueClass::Wrong => &mut self.wrong,
        }
    }
}

/// The results of an audit by function, line and variable.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditDetails {
    /// The description of the reference's debugger, device and compiler.
    pub reference: String,
    /// Sentences that state what was sampled or not compared, and the tolerance for floats.
    pub coverage: Vec<String>,
    /// The functions in which the reference or the subject stopped.
    pub functions: Vec<FunctionAudit>,
}

impl AuditDetails {
    /// Returns the sum of the counts of all functions.
    pub fn sum_counts(&self) -> AuditCounts {
        let mut counts = AuditCounts::default();
        for function in &self.functions {
            counts.add_counts(function.counts);
        }
        counts
    }
}

/// The results of one function on the host or on the GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FunctionAudit {
    /// The qualified name, without template arguments.
    pub name: String,
    /// `host` or `gpu`.
    pub side: String,
    /// The path of the source file, relative to the test's directory.
    pub file: String,
    /// The sum of the counts of all cells.
    pub counts: AuditCounts,
    /// The source lines from the first to the last line that has a stop.
    pub lines: Vec<LineAudit>,
}

/// The results of one source line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LineAudit {
    /// The line number.
    pub line: u32,
    /// The source text.
    pub text: String,
    /// The differences in the stops or backtraces on the line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
    /// One cell for each variable that was compared on the line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellAudit>,
}

/// The results of one variable on one line, over all hits and lanes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CellAudit {
    /// The name of the variable.
    pub variable: String,
    /// The number of scalar values in each class.
    pub counts: AuditCounts,
    /// The description of the first value of the most severe class, unless every value is a match
    /// or indeterminate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
}
