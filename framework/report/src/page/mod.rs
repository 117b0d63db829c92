//! Generates `report.html`. Cases are embedded as JSON, and the script renders only the visible
//! cases.

mod lanes;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use askama::Template;
use dbgtest_core::audit::AuditDetails;
use dbgtest_core::event::{Artifacts, CaseResult, Stage, Verdict};
use dbgtest_core::session::TargetOrigin;
use serde::Serialize;

use crate::stats::{RunStats, RunStatus};
use crate::text::{SizeBudget, escape_line, summarize_message};
use crate::{artifacts, failure, summary};
use lanes::LaneGrid;

/// A builder of the HTML report.
pub(crate) struct HtmlReport {
    cases: Vec<CaseData>,
    /// A budget separate from `attachment_budget`, so that the transcripts of early failures cannot
    /// displace the details of later failures.
    explanation_budget: SizeBudget,
    attachment_budget: SizeBudget,
    /// The budgets for the grids of failed audits and of other audits.
    failed_audit_budget: SizeBudget,
    other_audit_budget: SizeBudget,
}

/// The JSON representation of a case for `page.js`.
#[derive(Serialize)]
struct CaseData {
    name: String,
    row: String,
    debugger: Option<String>,
    device: Option<String>,
    verdict: Verdict,
    is_failure: bool,
    stage: Option<Stage>,
    seconds: f64,
    target: Option<TargetOrigin>,
    explanation: String,
    /// The description of how many statements `on` omitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    omissions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lanes: Option<LaneGrid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit: Option<Box<AuditDetails>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<Attachment>,
}

/// An artifact in the HTML report.
#[derive(Serialize)]
struct Attachment {
    name: String,
    /// The path relative to the HTML report.
    path: String,
    /// The end of the file, or `None` if the file is not embedded.
    text: Option<String>,
    /// The number of bytes omitted before `text`.
    omitted_size: u64,
    /// The number of the failing line, if the artifact is the test's source.
    line: Option<u32>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct PageTemplate<'a> {
    title: String,
    start_time: u64,
    is_passed: bool,
    status_label: &'static str,
    stats: &'a RunStats,
    errors: Vec<String>,
    notes: Vec<String>,
    cases: &'a [CaseData],
}

impl HtmlReport {
    pub(crate) fn new() -> Self {
        Self {
            cases: Vec::new(),
            explanation_budget: SizeBudget::new(6 << 20),
            attachment_budget: SizeBudget::new(12 << 20),
            failed_audit_budget: SizeBudget::new(8 << 20),
            other_audit_budget: SizeBudget::new(8 << 20),
        }
    }

    /// Adds a case that `stats` already includes and whose artifacts are under `output_directory`.
    pub(crate) fn add_case(
        &mut self,
        case: &CaseResult,
        stats: &RunStats,
        output_directory: &Path,
    ) {
        let explanation = self
            .explanation_budget
            .reserve_text(failure::strip_styles(&failure::format_details(case, None)));
        let mut lanes = None;
        if let Some(grid) = LaneGrid::from_results(&case.lanes)
            && self.attachment_budget.consume_bytes(grid.estimate_size())
        {
            lanes = Some(grid);
        }
        let audit = self.reserve_audit(case);
        let files = artifacts::list_artifacts(output_directory, case)
            .iter()
            .map(|(name, path)| self.create_attachment(case, name, path))
            .collect();
        self.cases.push(CaseData {
            name: escape_line(&case.name),
            row: escape_line(case.get_portable_name()),
            debugger: case.debugger.as_deref().map(escape_line),
            device: case.device.as_deref().map(escape_line),
            verdict: case.verdict,
            is_failure: stats.is_failure(case.verdict),
            stage: case.stage,
            seconds: case.seconds,
            target: case.gpu_target,
            explanation: explanation
                .unwrap_or_else(|| summarize_message(case.message.as_deref().unwrap_or_default())),
            omissions: failure::describe_omitted_statements(case),
            lanes,
            audit,
            files,
        });
    }

    /// Returns the audit results of `case`, without the grids if the grids exceed the budget.
    fn reserve_audit(&mut self, case: &CaseResult) -> Option<Box<AuditDetails>> {
        let mut details = case.audit_details.clone()?;
        let budget = if case.verdict.is_failure(false) {
            &mut self.failed_audit_budget
        } else {
            &mut self.other_audit_budget
        };
        let size = serde_json::to_string(&details).map_or(0, |json| json.len());
        if !budget.consume_bytes(size) {
            details.functions.clear();
            let notice = "The grid is omitted for its size; results.jsonl has the data.";
            details.coverage.push(notice.into());
        }
        Some(details)
    }

    fn create_attachment(&mut self, case: &CaseResult, name: &str, path: &Path) -> Attachment {
        const MAX_EMBEDDED_SIZE: u64 = 48 << 10;
        // Artifacts of passing cases are only linked, which reserves the budget for failures.
        let is_embedded = case.verdict.is_failure(false) && !self.attachment_budget.is_exhausted();
        let mut attachment = Attachment {
            name: escape_line(name),
            path: format!(
                "{}/{name}",
                case.artifact_directory.as_deref().unwrap_or_default()
            ),
            text: None,
            omitted_size: 0,
            line: None,
        };
        if is_embedded
            && let Ok((text, omitted_size)) = artifacts::read_tail(path, MAX_EMBEDDED_SIZE)
        {
            let escaped_text = text.lines().map(|line| escape_line(line) + "\n").collect();
            attachment.text = self.attachment_budget.reserve_text(escaped_text);
            attachment.omitted_size = omitted_size;
        }
        if name == Artifacts::SOURCE && attachment.omitted_size == 0 {
            attachment.line = case.location.as_ref().map(|location| location.line);
        }
        attachment
    }

    pub(crate) fn write_html(&self, stats: &RunStats, file: impl Write) -> io::Result<()> {
        let mut notes = stats.start.notes.clone();
        notes.extend(stats.get_warnings());
        let html = PageTemplate {
            start_time: stats.start.start_time,
            title: summary::format_run_title(&stats.start),
            status_label: stats.get_status().get_label(),
            is_passed: stats.get_status() == RunStatus::Passed,
            stats,
            errors: stats.get_errors(),
            notes,
            cases: &self.cases,
        };
        let mut file = BufWriter::new(file);
        html.write_into(&mut file)?;
        file.flush()
    }
}
