//! `dbgtest audit`: compares every variable of a source that has no script with a reference run.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use dbgtest_core::environment::Environment;

use super::console::Console;
use super::run::execute_run;
use crate::error::Error;
use crate::options::Options;
use crate::run::TestRun;
use crate::settings::Settings;

#[derive(Args)]
pub struct AuditArgs {
    /// Source files, which need no script
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    // `Settings` reads these values.
    #[command(flatten)]
    _options: Options,
}

pub fn run_command(
    args: &AuditArgs,
    settings: Settings,
    environment: &Environment,
    console: &Console,
) -> Result<u8, Error> {
    let mut run = TestRun::new(settings, environment)?;
    run.harness.project.environment.audits_sources = true;
    execute_run(run, &args.files, console)
}
