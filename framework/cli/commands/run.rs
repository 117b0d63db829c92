//! `dbgtest run`: runs tests, and cancels the run on a termination signal.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use dbgtest_core::deadline::CancellationToken;
use dbgtest_core::environment::Environment;
use dbgtest_engine::diagnostic::format_relative_path;
use dbgtest_engine::run::TestDriver;
use dbgtest_engine::update::Updater;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::bisect::BisectStatus;
use super::console::{Console, format_count};
use crate::error::{Error, exit_code};
use crate::run::TestRun;
use crate::settings::Settings;

pub fn run_command(
    paths: &[PathBuf],
    settings: Settings,
    environment: &Environment,
    console: &Console,
) -> Result<u8, Error> {
    execute_run(TestRun::new(settings, environment)?, paths, console)
}

/// Plans and runs the tests in `paths`, applies `--update` and `--bisect`, and returns the exit status.
pub(super) fn execute_run(run: TestRun, paths: &[PathBuf], console: &Console) -> Result<u8, Error> {
    let plan = run.plan_paths(paths)?;
    let is_bisecting = run.harness.options().bisect;
    let allow_flaky = plan.start.allow_flaky;
    let observation_log = Arc::clone(&run.harness.run_options.observation_log);
    let mut updater = Updater::new(&plan.cases);
    let mut bisect_status = BisectStatus::default();
    let signal = cancel_on_signal(run.harness.cancellation.clone())?;
    let terminal = console.create_terminal();
    let stats = run.execute_plan(plan, TestDriver::Script, terminal, |result| {
        updater.record_result(result);
        bisect_status.record_result(result, allow_flaky);
    })?;
    if let Some(number) = signal.get() {
        return Ok(exit_code::SIGNAL_BASE + number);
    }
    let mut code = stats.get_status().exit_code();
    let summary = updater.write_files(&observation_log);
    for (path, value_count) in &summary.updated_files {
        let values = format_count(*value_count, "value");
        console.print_line(format_args!(
            "Wrote {values} to {}",
            format_relative_path(path)
        ));
    }
    for error in &summary.errors {
        console.print_diagnostic(error);
    }
    if code == exit_code::SUCCESS && !summary.errors.is_empty() {
        code = exit_code::FAILURE;
    }
    if is_bisecting {
        code = bisect_status.convert_exit_code(code);
    }
    Ok(code)
}

/// Installs the signal handlers, and returns a cell for the first signal's number. Before this
/// call, a signal terminates dbgtest, and the supervisor processes clean up.
fn cancel_on_signal(cancellation: CancellationToken) -> Result<Arc<OnceLock<u8>>, Error> {
    let mut signal_numbers = vec![SIGINT, SIGTERM];
    if !is_sighup_ignored() {
        signal_numbers.push(SIGHUP);
    }
    let mut signals = Signals::new(signal_numbers)?;
    let first_signal = Arc::new(OnceLock::new());
    let shared_signal = Arc::clone(&first_signal);
    std::thread::spawn(move || {
        for signal in &mut signals {
            if shared_signal.set(signal as u8).is_err() {
                signal_hook::low_level::exit(i32::from(exit_code::SIGNAL_BASE) + signal);
            }
            cancellation.cancel();
        }
    });
    Ok(first_signal)
}

fn is_sighup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored_mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored_mask.is_some_and(|ignored_mask| ignored_mask & (1 << (SIGHUP - 1)) != 0)
}
