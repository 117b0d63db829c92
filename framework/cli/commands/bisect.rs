//! Converts the results of a run to an exit status for `git bisect run`.

use dbgtest_core::event::{CaseResult, Stage, Verdict};

use crate::error::exit_code;

/// Tracks whether a run says anything about the revision of a debugger or a compiler.
#[derive(Default)]
pub struct BisectStatus {
    /// Whether a case failed because a tool could not build or start the program.
    has_untestable_case: bool,
    has_other_failure: bool,
}

impl BisectStatus {
    /// Records `result`. With `allow_flaky`, a `flaky` verdict is not a failure.
    pub fn record_result(&mut self, result: &CaseResult, allow_flaky: bool) {
        if !result.verdict.is_failure(allow_flaky) {
            return;
        }
        let is_untestable = match (result.verdict, result.stage) {
            (_, Some(Stage::Parse)) => false,
            (_, Some(Stage::Build)) | (Verdict::Error, _) => true,
            // A failure has no location if the debugger ended before the first statement.
            (Verdict::Crash | Verdict::Timeout, _) => result.location.is_none(),
            _ => false,
        };
        self.has_untestable_case |= is_untestable;
        self.has_other_failure |= !is_untestable;
    }

    /// Returns the exit status of a run whose status without `--bisect` is `run_code`.
    pub fn convert_exit_code(&self, run_code: u8) -> u8 {
        let is_untestable = self.has_untestable_case && !self.has_other_failure;
        if is_untestable || run_code == exit_code::NOTHING_RAN {
            exit_code::UNTESTABLE
        } else {
            run_code
        }
    }
}
