//! The results of `inspect --statistics` for one image, and their text form.

use std::cmp::Reverse;

use dbgtest_debuginfo::{
    ByteTotals, CoverageRatio, CoverageTotals, FunctionCoverage, FunctionId, ImageCoverage,
};
use serde::Serialize;

use super::table::{MAX_LISTED_ITEMS, align_columns};

#[derive(Debug, Default, Serialize)]
pub(super) struct ImageStatistics {
    #[serde(flatten)]
    bytes: ByteTotals,
    scope_lines: u64,
    covered_lines: u64,
    parameters: ByteTotals,
    locals: ByteTotals,
    /// The sums over all functions.
    #[serde(serialize_with = "serialize_totals")]
    usable: CoverageTotals,
    kernels: Vec<FunctionStatistics>,
    functions: Vec<FunctionStatistics>,
    /// The number of functions that have variables and are not in `functions`.
    #[serde(skip)]
    omitted_function_count: usize,
}

#[derive(Debug, Serialize)]
struct FunctionStatistics {
    name: String,
    symbol: String,
    #[serde(flatten, serialize_with = "serialize_totals")]
    totals: CoverageTotals,
    /// Absent for a kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    variables: Option<Vec<VariableStatistics>>,
}

#[derive(Debug, Serialize)]
struct VariableStatistics {
    name: String,
    #[serde(flatten, serialize_with = "serialize_totals")]
    totals: CoverageTotals,
    uncovered_lines: Vec<u32>,
}

fn serialize_totals<S: serde::Serializer>(
    totals: &CoverageTotals,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map([
        ("scope_bytes", totals.bytes.total),
        ("covered_bytes", totals.bytes.covered),
        ("scope_lines", totals.lines.total),
        ("covered_lines", totals.lines.covered),
    ])
}

impl FunctionStatistics {
    fn new(id: &FunctionId, totals: CoverageTotals, function: Option<&FunctionCoverage>) -> Self {
        let list_variables = |function: &FunctionCoverage| {
            let mut variables = Vec::new();
            for (name, variable) in &function.variables {
                variables.push(VariableStatistics {
                    name: String::from_utf8_lossy(name).into_owned(),
                    totals: variable.get_totals(),
                    uncovered_lines: variable.list_uncovered_lines(),
                });
            }
            variables
        };
        Self {
            name: id.format_name(),
            symbol: String::from_utf8_lossy(id.symbol).into_owned(),
            totals,
            variables: function.map(list_variables),
        }
    }
}

/// Returns the key that sorts the function with the most uncovered bytes first.
fn get_sort_key<'d>(id: &FunctionId<'d>, totals: &CoverageTotals) -> impl Ord + use<'d> {
    (Reverse(totals.bytes.total - totals.bytes.covered), *id)
}

impl ImageStatistics {
    /// Converts `coverage`. Unless `lists_all`, keeps only the functions that the text form shows.
    pub(super) fn new(mut coverage: ImageCoverage, lists_all: bool) -> Self {
        let mut statistics = Self {
            bytes: coverage.parameters,
            parameters: coverage.parameters,
            locals: coverage.locals,
            ..Self::default()
        };
        statistics.bytes += coverage.locals;
        coverage
            .kernels
            .sort_by_key(|(id, totals)| get_sort_key(id, totals));
        for (id, totals) in &coverage.kernels {
            let kernel = FunctionStatistics::new(id, *totals, None);
            statistics.kernels.push(kernel);
        }
        let mut functions = Vec::new();
        for (id, function) in &coverage.functions {
            if !function.variables.is_empty() {
                let totals = function.compute_totals();
                statistics.usable += totals;
                functions.push((id, totals, function));
            }
        }
        statistics.scope_lines = statistics.usable.lines.total;
        statistics.covered_lines = statistics.usable.lines.covered;
        functions.sort_unstable_by_key(|(id, totals, _)| get_sort_key(id, totals));
        if !lists_all {
            statistics.omitted_function_count = functions.len().saturating_sub(MAX_LISTED_ITEMS);
            functions.truncate(MAX_LISTED_ITEMS);
        }
        for (id, totals, function) in functions {
            let function = FunctionStatistics::new(id, totals, Some(function));
            statistics.functions.push(function);
        }
        statistics
    }

    /// Returns the lines of a table of the image, its kernels, and its functions and variables.
    pub(super) fn format_table(&self) -> Vec<String> {
        let format_row = |totals: CoverageTotals, subject: String| {
            [
                format_ratio(totals.bytes),
                format_ratio(totals.lines),
                subject,
            ]
        };
        let format_omission = |count: usize, noun: &str| {
            let text = format!("and {count} more {noun}; see --json");
            [String::new(), String::new(), text]
        };
        let mut rows = vec![
            ["BYTES COVERED", "LINES COVERED", "VARIABLES OF"].map(String::from),
            format_row(self.usable, "the image".into()),
        ];
        let llvm_bytes = CoverageRatio {
            covered: self.bytes.covered_bytes,
            total: self.bytes.scope_bytes,
        };
        if llvm_bytes != self.usable.bytes {
            let subject = "the image, as llvm-dwarfdump counts".into();
            rows.push([format_ratio(llvm_bytes), String::new(), subject]);
        }
        for kernel in self.kernels.iter().take(MAX_LISTED_ITEMS) {
            rows.push(format_row(kernel.totals, format!("kernel {}", kernel.name)));
        }
        if self.kernels.len() > MAX_LISTED_ITEMS {
            let omitted_count = self.kernels.len() - MAX_LISTED_ITEMS;
            rows.push(format_omission(omitted_count, "kernels"));
        }
        for function in &self.functions {
            let subject = format!("function {}", function.name);
            rows.push(format_row(function.totals, subject));
            for variable in function.variables.iter().flatten() {
                let mut subject = format!("  {}", variable.name);
                if !variable.uncovered_lines.is_empty() {
                    let lines = format_line_numbers(&variable.uncovered_lines);
                    subject += &format!(", with no location at {lines}");
                }
                rows.push(format_row(variable.totals, subject));
            }
        }
        if self.omitted_function_count > 0 {
            rows.push(format_omission(self.omitted_function_count, "functions"));
        }
        align_columns(&rows)
    }
}

/// Formats `ratio` as `75% (3 of 4)`. The percentage is rounded down.
pub(in crate::commands) fn format_ratio(ratio: CoverageRatio) -> String {
    let CoverageRatio { covered, total } = ratio;
    match (u128::from(covered) * 100).checked_div(total.into()) {
        Some(percentage) => format!("{percentage}% ({covered} of {total})"),
        None => "-".to_owned(),
    }
}

/// Formats the ascending `lines` as `lines 3, 7-9`.
pub(in crate::commands) fn format_line_numbers(lines: &[u32]) -> String {
    let mut ranges = Vec::new();
    for run in lines.chunk_by(|left, right| left + 1 == *right) {
        ranges.push(match run {
            [first, .., last] if run.len() > 2 => format!("{first}-{last}"),
            [first, last] => format!("{first}, {last}"),
            _ => run[0].to_string(),
        });
    }
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    format!("{noun} {}", ranges.join(", "))
}
