//! Tests of `--update`, location coverage, `dbgtest diff` and `--bisect`.

mod bisect;
mod coverage;
mod runs;
mod update;

use dbgtest_core::process::Command;

use crate::project::{Project, get_default_deadline};

/// Runs `command_line` in the directory of `project`, asserts success, and returns the standard
/// output.
#[track_caller]
fn run_shell(project: &Project, command_line: &str) -> String {
    let output = Command::new("/bin/sh")
        .args(["-ec", command_line])
        .with_current_dir(project.get_path(""))
        .run(&get_default_deadline())
        .unwrap();
    assert!(
        output.status.success(),
        "{command_line}:\n{}{}",
        output.stdout,
        output.stderr
    );
    output.stdout
}
