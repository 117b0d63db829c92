//! Formats the report of `inspect` as a table, followed by the details of each image.

use dbgtest_debuginfo::CoverageRatio;

use super::report::{ImageReport, InspectReport};
use super::statistics::format_ratio;
use crate::commands::console::{format_count, format_printable_line};

/// The maximum number of kernels, sources or problems that are listed for one image.
pub(super) const MAX_LISTED_ITEMS: usize = 20;

const COLUMN_HEADERS: [&str; 9] = [
    "#",
    "SIDE",
    "ARCH",
    "FORMAT",
    "BYTES",
    "DWARF",
    "KERNELS",
    "SOURCES",
    "VARIABLES LOCATED",
];

pub(super) fn render_report(report: &InspectReport) -> String {
    let mut rows = vec![COLUMN_HEADERS.map(str::to_owned)];
    for (index, image) in report.images.iter().enumerate() {
        rows.push(format_row(index, image));
    }
    let mut lines = align_columns(&rows);
    for (index, image) in report.images.iter().enumerate() {
        lines.push(String::new());
        lines.extend(format_image_details(index, image));
        if let Some(statistics) = &image.statistics
            && image.has_debug_info
        {
            lines.push(String::new());
            lines.extend(
                statistics
                    .format_table()
                    .iter()
                    .map(|row| format!("  {row}")),
            );
        }
    }
    if let Some(valid) = report.valid {
        lines.extend([
            String::new(),
            format!("{}: {}", report.file, format_summary(report, valid)),
        ]);
    }
    lines
        .iter()
        .map(|line| format_printable_line(line))
        .collect()
}

fn format_row(index: usize, image: &ImageReport) -> [String; 9] {
    let contents = &image.contents;
    let dwarf = match contents
        .dwarf_versions
        .iter()
        .map(|version| format!("v{version}"))
        .collect::<Vec<_>>()
    {
        versions if !versions.is_empty() => versions.join(","),
        _ if image.has_debug_info && image.problem_count == 0 => "lines".to_owned(),
        _ if image.has_debug_info => "broken".to_owned(),
        _ => "none".to_owned(),
    };
    let located = format_ratio(CoverageRatio {
        covered: contents.variables_with_location,
        total: contents.variables,
    });
    [
        index.to_string(),
        image.side.to_string(),
        image.arch.clone(),
        image.format.to_owned(),
        image.size.to_string(),
        dwarf,
        image.kernels.len().to_string(),
        contents.sources.len().to_string(),
        located,
    ]
}

pub(super) fn align_columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let pad_cell = |(cell, width): (&String, usize)| {
        cell.clone() + &" ".repeat(width - cell.chars().count() + 2)
    };
    rows.iter()
        .map(|row| row.iter().zip(widths).map(pad_cell).collect())
        .collect()
}

fn format_image_details(index: usize, image: &ImageReport) -> Vec<String> {
    let origin = if image.origin.is_empty() {
        String::new()
    } else {
        format!(", in {}", image.origin)
    };
    let code = if image.has_code {
        ""
    } else {
        ", with no machine code"
    };
    let mut lines = vec![format!(
        "image {index}: {} {}{origin}{code}",
        image.side, image.arch
    )];
    let mut append_list = |label: &str, items: &mut dyn Iterator<Item = &String>, count: usize| {
        for item in items.take(MAX_LISTED_ITEMS) {
            lines.push(format!("  {label:<13}{item}"));
        }
        if count > MAX_LISTED_ITEMS {
            let omitted_count = count - MAX_LISTED_ITEMS;
            lines.push(format!("  {label:<13}and {omitted_count} more; see --json"));
        }
    };
    // System headers sort last, so that truncation keeps the program's own files.
    let mut sources: Vec<_> = image.contents.sources.iter().collect();
    sources.sort_by_key(|source| source.starts_with("/usr/") || source.starts_with("/opt/"));
    let producers = &image.contents.producers;
    append_list("compiler", &mut producers.iter(), producers.len());
    append_list("kernel", &mut image.kernels.iter(), image.kernels.len());
    append_list(
        "source",
        &mut sources.into_iter(),
        image.contents.sources.len(),
    );
    append_list("extracted", &mut image.extracted.iter(), 0);
    append_list(
        "not checked",
        &mut image.unchecked.iter(),
        image.unchecked.len(),
    );
    append_list(
        "problem",
        &mut image.problems.iter().map(|problem| &problem.text),
        image.problem_count,
    );
    lines
}

fn format_summary(report: &InspectReport, valid: bool) -> String {
    let count_images = |predicate: fn(&&ImageReport) -> bool| {
        format_count(report.images.iter().filter(predicate).count(), "image")
    };
    match report.images.iter().map(|image| image.problem_count).sum() {
        0 if !valid => "no image has debug info, so no image was verified".to_owned(),
        0 => {
            let is_partial = report
                .images
                .iter()
                .any(|image| !image.unchecked.is_empty());
            let caveat = if is_partial {
                "; the skipped checks are listed above"
            } else {
                ""
            };
            format!(
                "no problems in {} with debug info{caveat}",
                count_images(|image| image.has_debug_info)
            )
        }
        problems => format!(
            "{} in {}",
            format_count(problems, "problem"),
            count_images(|image| image.problem_count > 0)
        ),
    }
}
