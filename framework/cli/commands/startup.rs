//! Supersedes the earlier reports at process startup, even if the command then fails to start.

use std::ffi::OsString;
use std::path::Path;

use dbgtest_core::environment::Environment;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use crate::options::Options;
use crate::outputs::Outputs;
use crate::run::has_nothing_to_rerun;

/// The commands that write reports.
#[derive(Clone, Copy)]
enum ReportingCommand {
    Run,
    Merge,
    Report,
}

/// The state of the process until the earlier reports are superseded.
pub struct Startup<'a> {
    command: Option<ReportingCommand>,
    arguments: Vec<OsString>,
    environment: &'a Environment,
    /// The signal mask to restore.
    original_mask: Option<SigSet>,
}

impl<'a> Startup<'a> {
    /// Blocks the termination signals until [`Startup::supersede_reports`], if the selected
    /// subcommand of `cli` writes reports. A thread or process started in between would inherit the
    /// signal mask.
    pub fn new(cli: &clap::Command, environment: &'a Environment) -> Self {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let command = match arguments.first().and_then(|argument| argument.to_str()) {
            Some("merge") => Some(ReportingCommand::Merge),
            Some("report") => Some(ReportingCommand::Report),
            Some("run" | "audit") => Some(ReportingCommand::Run),
            Some(name) if name == "help" || cli.find_subcommand(name).is_some() => None,
            _ => Some(ReportingCommand::Run),
        };
        let signals = SigSet::from_iter([
            Signal::SIGHUP,
            Signal::SIGINT,
            Signal::SIGQUIT,
            Signal::SIGTERM,
        ]);
        let original_mask =
            command.and_then(|_| signals.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok());
        Self {
            command,
            arguments,
            environment,
            original_mask,
        }
    }

    /// Supersedes the earlier reports, and unblocks the signals. `options` is `None` if the options
    /// are invalid.
    pub fn supersede_reports(&self, options: Option<&Options>) {
        let Some(command) = self.command else { return };
        let mut outputs = match options {
            Some(options) => Outputs::from_options(options),
            None => Outputs::from_invalid_arguments(&self.arguments, self.environment),
        };
        match command {
            ReportingCommand::Run if options.is_some_and(has_nothing_to_rerun) => {
                outputs.directories.clear();
                outputs.junit_files.clear();
            }
            ReportingCommand::Run => {}
            ReportingCommand::Merge => outputs
                .directories
                .retain(|directory| !self.is_merge_input(directory)),
            ReportingCommand::Report => outputs.directories.clear(),
        }
        outputs.supersede_reports();
        if let Some(mask) = &self.original_mask {
            let _ = mask.thread_set_mask();
        }
    }

    /// Returns whether an argument other than the value of `--out` names `directory`.
    fn is_merge_input(&self, directory: &Path) -> bool {
        let Ok(directory) = directory.canonicalize() else {
            return false;
        };
        self.arguments.array_windows().any(|[previous, argument]| {
            previous != "--out"
                && Path::new(argument)
                    .canonicalize()
                    .is_ok_and(|input| input == directory)
        })
    }
}
