//! Aggregates case results into the statistics and status of a run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dbgtest_core::event::{CaseResult, RunEnd, RunStart, Stage, Verdict};

use crate::shards;
use crate::text::{format_count, summarize_message};

/// The overall status of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunStatus {
    /// At least one case ran and no case failed, or the run is an empty shard of a non-empty plan.
    Passed,
    /// A case failed, or results are missing.
    Failed,
    /// No case ran.
    NoCasesRun,
    /// No case failed, but the host does not meet a requirement of the run.
    UnmetRequirement,
}

impl RunStatus {
    /// Returns the exit status of the command.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::NoCasesRun | Self::UnmetRequirement => 3,
        }
    }

    pub(crate) fn get_label(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed => "FAILED",
            Self::NoCasesRun => "NOTHING RAN",
            Self::UnmetRequirement => "INCOMPLETE",
        }
    }
}

/// The statistics of a run. Case details are not retained, which bounds memory use.
#[derive(Debug, Clone)]
pub struct RunStats {
    pub(crate) start: RunStart,
    pub(crate) end: Option<RunEnd>,
    pub(crate) verdicts: BTreeMap<Verdict, usize>,
    /// The number of skipped cases for each reason.
    skip_counts: BTreeMap<String, usize>,
    /// For merged results, the first skip reason of each test, or `None` if the test ran.
    skip_reasons_by_test: BTreeMap<String, Option<String>>,
    cpu_device_count: usize,
    /// The number of skipped cases that a build-only run built.
    pub(crate) built_count: usize,
}

impl RunStats {
    pub(crate) fn new(start: RunStart) -> Self {
        Self {
            start,
            end: None,
            verdicts: BTreeMap::new(),
            skip_counts: BTreeMap::new(),
            skip_reasons_by_test: BTreeMap::new(),
            cpu_device_count: 0,
            built_count: 0,
        }
    }

    pub(crate) fn add_case(&mut self, case: &CaseResult) {
        *self.verdicts.entry(case.verdict).or_default() += 1;
        let reason = match case.verdict {
            Verdict::Skip => Some(summarize_message(
                case.message.as_deref().unwrap_or("no reason"),
            )),
            _ => None,
        };
        match &reason {
            Some(_) if self.start.build_only && case.stage == Some(Stage::Build) => {
                self.built_count += 1
            }
            Some(reason) => *self.skip_counts.entry(reason.clone()).or_default() += 1,
            None => self.cpu_device_count += usize::from(case.device.as_deref() == Some("cpu")),
        }
        if !self.start.merged.is_empty() {
            let name = case.get_portable_name().to_owned();
            if reason.is_some() {
                self.skip_reasons_by_test.entry(name).or_insert(reason);
            } else {
                self.skip_reasons_by_test.insert(name, None);
            }
        }
    }

    /// Returns the number of cases with `verdict`.
    pub fn count_verdict(&self, verdict: Verdict) -> usize {
        self.verdicts.get(&verdict).copied().unwrap_or(0)
    }

    /// Returns the number of cases that have a verdict.
    pub fn count_cases(&self) -> usize {
        self.verdicts.values().sum()
    }

    /// Returns the number of cases that fail the run.
    pub fn count_failures(&self) -> usize {
        let mut failure_count = 0;
        for (&verdict, count) in &self.verdicts {
            if self.is_failure(verdict) {
                failure_count += count;
            }
        }
        failure_count
    }

    /// Returns the overall status of the run.
    pub fn get_status(&self) -> RunStatus {
        if self.count_failures() > 0 || !self.get_completeness_errors().is_empty() {
            RunStatus::Failed
        } else if self.has_no_executed_cases() && !self.is_empty_shard() {
            RunStatus::NoCasesRun
        } else if self.start.unmet_requirement.is_some() {
            RunStatus::UnmetRequirement
        } else {
            RunStatus::Passed
        }
    }

    pub(crate) fn is_failure(&self, verdict: Verdict) -> bool {
        verdict.is_failure(self.start.allow_flaky)
    }

    /// Returns the reason why the run's log is incomplete, or `None` if the log is complete.
    pub(crate) fn get_incomplete_reason(&self) -> Option<String> {
        let cause = match &self.end {
            None => "the results are truncated",
            Some(end) if end.interrupted => "the run was interrupted",
            Some(_) if self.count_cases() != self.start.case_count => {
                "the results do not match the plan"
            }
            Some(_) => return None,
        };
        Some(format!(
            "{cause}: {} of {} reported a verdict",
            self.count_cases(),
            format_count(self.start.case_count, "case")
        ))
    }

    /// Returns the errors that fail the run, other than failing verdicts.
    pub(crate) fn get_errors(&self) -> Vec<String> {
        let mut errors = self.get_completeness_errors();
        errors.extend(self.start.unmet_requirement.clone());
        if !self.is_empty_shard() {
            errors.extend(self.get_empty_run_reason());
        }
        errors
    }

    /// Returns warnings about the run's coverage.
    pub(crate) fn get_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        warnings.extend(self.get_cpu_device_warning());
        if self.start.build_only {
            warnings.push(
                "the run only built the tests (--build-only), and executed no checks".to_owned(),
            );
        }
        if self.is_empty_shard() {
            warnings.extend(self.get_empty_run_reason());
        }
        warnings
    }

    /// Returns each skip reason with a case count, in descending order of count.
    pub(crate) fn get_skip_counts(&self) -> Vec<(&str, usize)> {
        let mut skip_counts: Vec<_> = self
            .skip_counts
            .iter()
            .map(|(reason, count)| (reason.as_str(), *count))
            .collect();
        skip_counts.sort_by_key(|(_, count)| Reverse(*count));
        skip_counts
    }

    fn get_completeness_errors(&self) -> Vec<String> {
        let mut errors = Vec::new();
        errors.extend(self.get_incomplete_reason());
        errors.extend(shards::find_merge_errors(&self.start.merged));
        errors
    }

    fn get_empty_run_reason(&self) -> Option<String> {
        if !self.has_no_executed_cases() || self.get_incomplete_reason().is_some() {
            return None;
        }
        let reason = match (self.count_cases(), self.start.filtered_out) {
            _ if self.is_empty_shard() => {
                "every planned case is assigned to another shard".to_owned()
            }
            (0, 0) if self.start.unmet_requirement.is_some() => return None,
            (0, 0) => "no tests were found".to_owned(),
            (0, filtered_count) => {
                format!(
                    "no case is selected out of {filtered_count}; `dbgtest list` prints the case names"
                )
            }
            _ => "every case was skipped; `dbgtest doctor` lists the missing tools and devices"
                .to_owned(),
        };
        Some(format!("no case ran: {reason}"))
    }

    fn get_cpu_device_warning(&self) -> Option<String> {
        if self.cpu_device_count == 0 {
            return None;
        }
        let cases = format_count(self.cpu_device_count, "case");
        Some(format!(
            "{cases} ran on the CPU device, which does not test a vendor's device code or GPU plugin"
        ))
    }

    /// Returns the name and skip reason of each test that every merged run skipped.
    pub(crate) fn list_never_run_tests(&self) -> Vec<(&str, &str)> {
        let mut tests = Vec::new();
        for (name, reason) in &self.skip_reasons_by_test {
            if let Some(reason) = reason {
                tests.push((name.as_str(), reason.as_str()));
            }
        }
        tests
    }

    fn has_no_executed_cases(&self) -> bool {
        self.count_cases() == self.count_verdict(Verdict::Skip) && self.built_count == 0
    }

    fn is_empty_shard(&self) -> bool {
        match &self.start.shard {
            Some(shard) => self.count_cases() == 0 && shard.planned > 0,
            None => false,
        }
    }
}
