//! `dbgtest diff`: compares two output directories, or the debug info of two binaries.

mod binaries;

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use dbgtest_engine::diagnostic::FileDiagnostic;
use dbgtest_report::RunDiff;

use super::console::Console;
use crate::error::{Error, exit_code};

#[derive(Args)]
pub struct DiffArgs {
    /// The baseline: an output directory, or a binary
    #[arg(value_hint = ValueHint::AnyPath)]
    old: PathBuf,
    /// The output directory or the binary to compare with the baseline
    #[arg(value_hint = ValueHint::AnyPath)]
    new: PathBuf,
}

pub fn run_command(DiffArgs { old, new }: &DiffArgs, console: &Console) -> Result<u8, Error> {
    let has_regression = match (is_directory(old)?, is_directory(new)?) {
        (true, true) => compare_runs(old, new, console)?,
        (false, false) => binaries::compare_binaries(old, new, console)?,
        _ => {
            let message = format!(
                "cannot compare {} with {}: only one of the paths is a directory",
                old.display(),
                new.display()
            );
            let help = "pass two output directories, or two binaries";
            return Err(FileDiagnostic::new(message).with_help(help).into());
        }
    };
    Ok(if has_regression {
        exit_code::FAILURE
    } else {
        exit_code::SUCCESS
    })
}

fn is_directory(path: &Path) -> Result<bool, FileDiagnostic> {
    let metadata = path
        .metadata()
        .map_err(|error| FileDiagnostic::new(format!("cannot read {}: {error}", path.display())))?;
    Ok(metadata.is_dir())
}

/// Prints the differences between two runs, and returns whether any is a regression.
fn compare_runs(old: &Path, new: &Path, console: &Console) -> Result<bool, Error> {
    let diff = RunDiff::compare_directories(old, new)?;
    console.print_line(&diff);
    if !diff.has_regression() && !diff.has_common_case() {
        let message = format!(
            "{} and {} have no case in common",
            old.display(),
            new.display()
        );
        let help = "compare runs of the same tests, with the same names for the debuggers";
        return Err(Error::NothingRan(
            FileDiagnostic::new(message).with_help(help),
        ));
    }
    Ok(diff.has_regression())
}
