//! Formats the results of an audit as a table with one row for each function.

use dbgtest_core::audit::{AuditCounts, AuditDetails, ValueClass};

use crate::text::{escape_line, truncate_line};

/// The maximum length of a function's name in the table.
const MAX_NAME_LENGTH: usize = 48;

/// Returns the table of `details`, followed by the reference and the coverage.
pub(crate) fn format_audit_table(details: &AuditDetails) -> String {
    let mut heading = vec!["function".to_owned()];
    heading.extend(ValueClass::ALL.map(|class| class.name().to_owned()));
    heading.extend(["available".into(), "line differences".into()]);
    let mut rows = vec![heading];
    let mut total_difference_count = 0;
    for function in &details.functions {
        let name = truncate_line(
            &format!("{} {}", function.side, function.name),
            MAX_NAME_LENGTH,
        );
        let difference_count = function
            .lines
            .iter()
            .map(|line| line.differences.len())
            .sum();
        total_difference_count += difference_count;
        rows.push(format_row(&name, function.counts, difference_count));
    }
    if details.functions.len() != 1 {
        rows.push(format_row(
            "total",
            details.sum_counts(),
            total_difference_count,
        ));
    }
    let mut widths = vec![0; rows[0].len()];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for row in &rows {
        text += &format!("  {:<1$}", row[0], widths[0]);
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            text += &format!("  {cell:>width$}");
        }
        text += "\n";
    }
    text += &format!("  reference: {}\n", escape_line(&details.reference));
    for coverage in &details.coverage {
        text += &format!("  coverage: {}\n", escape_line(coverage));
    }
    text
}

fn format_row(name: &str, counts: AuditCounts, difference_count: usize) -> Vec<String> {
    let mut row = vec![escape_line(name)];
    row.extend(ValueClass::ALL.map(|class| counts.get_count(class).to_string()));
    row.push(match counts.compute_availability() {
        // Rounding up would display an incomplete result as 100%.
        Some(percentage) => format!("{}%", percentage.floor()),
        None => "-".to_owned(),
    });
    row.push(difference_count.to_string());
    row
}
