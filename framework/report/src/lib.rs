//! Terminal, JSON, JUnit and HTML reports for dbgtest.
//!
//! A run locks an [`OutputDirectory`] and passes events to a [`Reporter`], which appends the events
//! to `results.jsonl`. Every other report is derived from that [`Log`].

mod artifacts;
mod audit;
mod diff;
mod failure;
mod junit;
mod log;
mod merge;
pub mod message;
mod output_directory;
mod page;
mod reporter;
mod shards;
mod stats;
mod summary;
mod terminal;
mod text;

pub use anstream::ColorChoice;
pub use diff::RunDiff;
pub use failure::render_diagnostic;
pub use junit::{JunitError, supersede_junit};
pub use log::{Log, LogError};
pub use merge::merge_results;
pub use output_directory::{MANIFEST_FILE, OutputDirectory, OutputDirectoryError};
pub use reporter::{ReportError, Reporter, regenerate_reports};
pub use stats::{RunStats, RunStatus};
pub use terminal::{Terminal, Verbosity, print_notice, print_progress};
