//! Displays a run in progress: a progress bar on a terminal, or one line per case in a log.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice, StripStream};
use dbgtest_core::event::{CaseResult, RunStart, Verdict};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::stats::RunStats;
use crate::text::{escape_line, summarize_message};
use crate::{audit, failure, summary};

/// Whether a terminal reporter that displays progress has been created for standard output.
static SHOWS_PROGRESS: AtomicBool = AtomicBool::new(false);

/// The amount of terminal output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verbosity {
    /// Only failed cases and the summary.
    Quiet,
    /// Also the header, the progress, and the lists of skipped and failed cases.
    #[default]
    Normal,
    /// Also every case with the reason, and the tools' paths.
    Verbose,
}

/// The terminal reporter. If the stream is closed, the run continues without output.
pub struct Terminal {
    stream: Box<dyn Write + Send>,
    verbosity: Verbosity,
    progress: Progress,
    /// The title line of each failed case, by case name.
    failed_cases: BTreeMap<String, String>,
    /// Messages of errors that are not specific to a test, such as a broken device. Each message is
    /// printed once.
    reported_errors: HashSet<String>,
    is_after_blank_line: bool,
}

/// The display of passing cases below [`Verbosity::Verbose`].
enum Progress {
    Bar(ProgressBar),
    Lines,
    Hidden,
}

impl Terminal {
    /// Creates a reporter for standard output. [`ColorChoice::Auto`] respects `NO_COLOR` and pipes.
    pub fn from_stdout(verbosity: Verbosity, color: ColorChoice) -> Self {
        let mut terminal =
            Self::from_stream(Box::new(AutoStream::new(io::stdout(), color)), verbosity);
        SHOWS_PROGRESS.store(verbosity != Verbosity::Quiet, Ordering::Relaxed);
        let target = ProgressDrawTarget::stdout();
        if verbosity != Verbosity::Quiet && io::stdout().is_terminal() && !target.is_hidden() {
            let style = ProgressStyle::with_template("[{bar:30}] {pos}/{len} {wide_msg}");
            let style = style
                .unwrap_or_else(|_| ProgressStyle::default_bar())
                .progress_chars("=> ");
            let bar = ProgressBar::with_draw_target(None, target).with_style(style);
            terminal.progress = Progress::Bar(bar.with_finish(ProgressFinish::AndClear));
        }
        terminal
    }

    /// Creates a reporter that writes unstyled lines to `stream`, such as [`io::sink`].
    pub fn from_plain_stream(stream: impl Write + Send + 'static, verbosity: Verbosity) -> Self {
        let stream: Box<dyn Write + Send> = Box::new(stream);
        Self::from_stream(Box::new(StripStream::new(stream)), verbosity)
    }

    fn from_stream(stream: Box<dyn Write + Send>, verbosity: Verbosity) -> Self {
        let progress = if verbosity == Verbosity::Quiet {
            Progress::Hidden
        } else {
            Progress::Lines
        };
        Self {
            stream,
            verbosity,
            progress,
            failed_cases: BTreeMap::new(),
            reported_errors: HashSet::new(),
            is_after_blank_line: true,
        }
    }

    /// Disables progress output, for results that are already complete.
    pub(crate) fn without_progress(self) -> Self {
        Self {
            progress: Progress::Hidden,
            ..self
        }
    }

    pub(crate) fn print_header(&mut self, start: &RunStart) {
        if self.verbosity != Verbosity::Quiet {
            self.print_text(&summary::format_header(start, self.verbosity));
        }
        if let Progress::Bar(bar) = &self.progress {
            bar.set_length(start.case_count as u64);
        }
    }

    /// Prints a case that `stats` already includes and whose artifacts are under
    /// `output_directory`.
    pub(crate) fn print_case(
        &mut self,
        case: &CaseResult,
        stats: &RunStats,
        output_directory: &Path,
    ) {
        let is_failure = stats.is_failure(case.verdict);
        if is_failure {
            self.failed_cases
                .insert(case.name.clone(), failure::format_title(case));
        }
        let omissions = match failure::describe_omitted_statements(case) {
            Some(description) => format!("  ({description})"),
            None => String::new(),
        };
        let audit_details = case.audit_details.as_deref();
        let audit_details =
            audit_details.filter(|_| is_failure || self.verbosity != Verbosity::Quiet);
        let mut is_repeated_error = false;
        if case.verdict == Verdict::Error
            && case.location.is_none()
            && audit_details.is_none()
            && let Some(message) = &case.message
        {
            is_repeated_error = !self.reported_errors.insert(message.clone());
        }
        if is_repeated_error {
            if self.verbosity == Verbosity::Verbose {
                self.print_text(&format!("{}  as above\n", failure::format_title(case)));
            }
        } else if is_failure
            || (case.verdict == Verdict::Flaky && self.verbosity != Verbosity::Quiet)
        {
            self.print_paragraph(&format!(
                "{}{omissions}\n{}\n",
                failure::format_title(case),
                failure::format_details(case, Some(output_directory))
            ));
        } else if self.verbosity == Verbosity::Verbose
            || audit_details.is_some()
            || (matches!(self.progress, Progress::Lines) && case.verdict != Verdict::Skip)
            || (matches!(self.progress, Progress::Bar(_)) && case.omitted_statements.is_some())
        {
            let detail = match &case.message {
                Some(message) => summarize_message(message),
                None => format!("{:.2}s", case.seconds),
            };
            self.print_text(&format!(
                "{}  {detail}{omissions}\n",
                failure::format_title(case)
            ));
        }
        if let Some(details) = audit_details {
            self.print_text(&(audit::format_audit_table(details) + "\n"));
        }
        if let Progress::Bar(bar) = &self.progress {
            let failure_prefix = if stats.count_failures() > 0 {
                format!("({} failed) ", stats.count_failures())
            } else {
                String::new()
            };
            bar.set_message(failure_prefix + &escape_line(&case.name));
            bar.inc(1);
        }
    }

    /// Prints the summary, with the path `page_path` of the HTML report if the report was written.
    pub(crate) fn print_summary(&mut self, stats: &RunStats, page_path: Option<&Path>) {
        self.progress = Progress::Hidden;
        let mut text = String::new();
        if self.verbosity != Verbosity::Quiet {
            text = summary::format_case_lists(stats, &self.failed_cases, self.verbosity);
            if let Some(page_path) = page_path {
                text += &format!("report: {}\n", escape_line(&page_path.to_string_lossy()));
            }
        }
        self.print_paragraph(&(text + &summary::format_summary(stats)));
    }

    fn print_paragraph(&mut self, text: &str) {
        let separator = if self.is_after_blank_line { "" } else { "\n" };
        self.print_text(&format!("{separator}{text}"));
    }

    fn print_text(&mut self, text: &str) {
        self.is_after_blank_line = text.ends_with("\n\n");
        // A closed pipe, as with `head`, does not stop the run: the results are still written to
        // files.
        let mut write_text = || {
            if self.stream.write_all(text.as_bytes()).is_ok() {
                let _ = self.stream.flush();
            }
        };
        match &self.progress {
            Progress::Bar(bar) => bar.suspend(write_text),
            Progress::Lines | Progress::Hidden => write_text(),
        }
    }
}

/// Writes the progress `message` of a running case as a notice, unless the run is quiet.
pub fn print_progress(message: &str) {
    if SHOWS_PROGRESS.load(Ordering::Relaxed) {
        print_notice(message);
    }
}

/// Writes `message` to standard error immediately, from any thread and at any verbosity.
pub fn print_notice(message: &str) {
    // The current line may contain the progress bar, which is redrawn below the message.
    let erase_line = if io::stderr().is_terminal() && !ProgressDrawTarget::stdout().is_hidden() {
        "\r\x1b[2K"
    } else {
        ""
    };
    let line = format!("{erase_line}note: {}\n", escape_line(message));
    let _ = io::stderr().write_all(line.as_bytes());
}
