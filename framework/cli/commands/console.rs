//! Writes the output of commands to standard output and standard error.

use std::fmt;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_report::{Terminal, Verbosity, render_diagnostic};

use crate::options::DisplayOptions;

/// The output streams of a command. A closed pipe, as with `head`, is not an error.
#[derive(Default)]
pub struct Console {
    verbosity: Verbosity,
    color: ColorChoice,
}

impl Console {
    pub fn from_options(display: &DisplayOptions) -> Self {
        let verbosity = match (display.verbose, display.quiet) {
            (true, _) => Verbosity::Verbose,
            (_, true) => Verbosity::Quiet,
            _ => Verbosity::Normal,
        };
        let color = match display.color {
            clap::ColorChoice::Auto => ColorChoice::Auto,
            clap::ColorChoice::Always => ColorChoice::Always,
            clap::ColorChoice::Never => ColorChoice::Never,
        };
        Self { verbosity, color }
    }

    /// Returns the terminal reporter for a run.
    pub fn create_terminal(&self) -> Terminal {
        Terminal::from_stdout(self.verbosity, self.color)
    }

    /// Writes a line to standard output.
    pub fn print_line(&self, line: impl fmt::Display) {
        let _ = AutoStream::new(io::stdout(), self.color).write_all(format!("{line}\n").as_bytes());
    }

    /// Writes `error` to standard error.
    pub fn print_diagnostic(&self, error: &FileDiagnostic) {
        let text = render_diagnostic(
            error.location.as_deref(),
            &error.diagnostic.message,
            &error.format_notes(),
        );
        let _ = writeln!(
            AutoStream::new(io::stderr(), self.color),
            "{}",
            text.trim_end()
        );
    }
}

/// Formats `count` followed by the singular or plural of `noun`.
pub fn format_count(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

/// Returns `line` with a line break. A name from a binary is untrusted input, so control characters
/// are replaced.
pub fn format_printable_line(line: &str) -> String {
    line.trim_end().replace(char::is_control, "\u{fffd}") + "\n"
}
