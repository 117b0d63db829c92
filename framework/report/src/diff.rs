//! Compares the results of two runs.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use dbgtest_core::audit::AuditCounts;
use dbgtest_core::event::{CaseResult, Verdict};

use crate::log::{Log, LogError};
use crate::stats::RunStats;
use crate::text::{escape_line, format_count, summarize_message};

/// The category of a difference, in display order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ChangeKind {
    NewFailure,
    NewSkip,
    LowerAuditScore,
    Fix,
    OtherVerdict,
    OnlyInOld,
    OnlyInNew,
}

impl ChangeKind {
    fn is_regression(self) -> bool {
        self <= Self::LowerAuditScore
    }

    fn get_heading(self) -> &'static str {
        match self {
            Self::NewFailure => "New failures",
            Self::NewSkip => "New skips",
            Self::LowerAuditScore => "Lower audit scores",
            Self::Fix => "Fixes",
            Self::OtherVerdict => "Other changes of verdict",
            Self::OnlyInOld => "Only in the old run",
            Self::OnlyInNew => "Only in the new run",
        }
    }
}

/// The compared fields of a case. A repeated case has those of its worst repetition.
struct CaseSummary {
    portable_name: String,
    device: Option<String>,
    verdict: Verdict,
    is_failure: bool,
    message: Option<String>,
    audit: Option<AuditCounts>,
}

/// The cases of a run by name, and the reason why the run is incomplete.
struct RunSummary {
    cases: BTreeMap<String, CaseSummary>,
    incomplete_reason: Option<String>,
}

impl RunSummary {
    fn read_directory(output_directory: &Path) -> Result<Self, LogError> {
        let mut log = Log::open(output_directory)?;
        let mut stats = RunStats::new(log.start().clone());
        let mut cases = BTreeMap::<String, CaseSummary>::new();
        for result in log.by_ref() {
            let result = result?;
            stats.add_case(&result);
            let name = strip_repetition(&result);
            if cases
                .get(&name)
                .is_some_and(|earlier| earlier.verdict >= result.verdict)
            {
                continue;
            }
            let summary = CaseSummary {
                portable_name: result.get_portable_name().to_owned(),
                device: result.device,
                verdict: result.verdict,
                is_failure: stats.is_failure(result.verdict),
                message: result.message.as_deref().map(summarize_message),
                audit: result.audit,
            };
            cases.insert(name, summary);
        }
        stats.end = log.end().cloned();
        let unmet_requirement = log.start().unmet_requirement.clone();
        Ok(Self {
            cases,
            incomplete_reason: stats.get_incomplete_reason().or(unmet_requirement),
        })
    }

    /// Returns the names of the cases that `other` lacks, grouped by test and device.
    fn group_unmatched_cases(&self, other: &Self) -> HashMap<(&str, Option<&str>), Vec<&str>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (name, case) in &self.cases {
            if !other.cases.contains_key(name) {
                let key = (case.portable_name.as_str(), case.device.as_deref());
                groups.entry(key).or_default().push(name.as_str());
            }
        }
        groups
    }
}

/// Returns the name of `result` without `, run N`. The label of a merged run remains.
fn strip_repetition(result: &CaseResult) -> String {
    let planned_name = result.get_details().planned_name;
    let prefix = planned_name.trim_end_matches(']');
    let suffix = result.name.strip_prefix(prefix);
    match suffix.and_then(|suffix| suffix.strip_prefix(", run ")) {
        Some(suffix) => format!("{prefix}{}", suffix.trim_start_matches(char::is_numeric)),
        None => result.name.clone(),
    }
}

/// The differences between two runs. `Display` formats the differences as a report.
#[derive(Debug, Default)]
pub struct RunDiff {
    changes: BTreeMap<ChangeKind, Vec<String>>,
    compared_count: usize,
    old_incomplete_reason: Option<String>,
    new_incomplete_reason: Option<String>,
}

impl RunDiff {
    /// Compares the results in the output directories `old_directory` and `new_directory`.
    pub fn compare_directories(
        old_directory: &Path,
        new_directory: &Path,
    ) -> Result<Self, LogError> {
        let old_run = RunSummary::read_directory(old_directory)?;
        let new_run = RunSummary::read_directory(new_directory)?;
        let mut diff = Self::default();
        let mut old_groups = old_run.group_unmatched_cases(&new_run);
        let new_groups = new_run.group_unmatched_cases(&old_run);
        for (name, new) in &new_run.cases {
            let key = (new.portable_name.as_str(), new.device.as_deref());
            if let Some(old) = old_run.cases.get(name) {
                diff.compare_cases(name, old, new);
            } else if new_groups[&key].len() == 1
                && let Some(&[old_name]) = old_groups.get(&key).map(Vec::as_slice)
            {
                // The two runs have different names for their debuggers.
                old_groups.remove(&key);
                let name = format!("{old_name} -> {name}");
                diff.compare_cases(&name, &old_run.cases[old_name], new);
            } else if new.is_failure {
                diff.add_verdict_change(ChangeKind::NewFailure, name, "absent", new);
            } else {
                diff.add_change(ChangeKind::OnlyInNew, name, new.verdict.name());
            }
        }
        let mut old_names: Vec<_> = old_groups.into_values().flatten().collect();
        old_names.sort_unstable();
        for name in old_names {
            let verdict = old_run.cases[name].verdict;
            diff.add_change(ChangeKind::OnlyInOld, name, verdict.name());
        }
        diff.old_incomplete_reason = old_run.incomplete_reason;
        diff.new_incomplete_reason = new_run.incomplete_reason;
        Ok(diff)
    }

    /// Returns whether a case regressed, or the new run is incomplete and so may hide a regression.
    pub fn has_regression(&self) -> bool {
        self.count_regressions() > 0 || self.new_incomplete_reason.is_some()
    }

    /// Returns whether any case is in both runs.
    pub fn has_common_case(&self) -> bool {
        self.compared_count > 0
    }

    fn count_regressions(&self) -> usize {
        let regressions = self.changes.iter().filter(|(kind, _)| kind.is_regression());
        regressions.map(|(_, lines)| lines.len()).sum()
    }

    fn compare_cases(&mut self, name: &str, old: &CaseSummary, new: &CaseSummary) {
        self.compared_count += 1;
        if let Some(kind) = classify_verdicts(old, new) {
            self.add_verdict_change(kind, name, old.verdict.name(), new);
        }
        if let (Some(old), Some(new)) = (old.audit, new.audit)
            && is_audit_worse(old, new)
        {
            let description = format!("{} -> {}", format_audit(old), format_audit(new));
            self.add_change(ChangeKind::LowerAuditScore, name, &description);
        }
    }

    fn add_verdict_change(
        &mut self,
        kind: ChangeKind,
        name: &str,
        old_verdict: &str,
        new: &CaseSummary,
    ) {
        let mut description = format!("{old_verdict} -> {}", new.verdict.name());
        if let Some(message) = &new.message {
            description = format!("{description}: {message}");
        }
        self.add_change(kind, name, &description);
    }

    fn add_change(&mut self, kind: ChangeKind, name: &str, description: &str) {
        let line = escape_line(&format!("{name}: {description}"));
        self.changes.entry(kind).or_default().push(line);
    }
}

fn classify_verdicts(old: &CaseSummary, new: &CaseSummary) -> Option<ChangeKind> {
    let has_failed_check = |case: &CaseSummary| {
        case.verdict == Verdict::Xfail || (case.is_failure && case.verdict != Verdict::Xpass)
    };
    Some(match new.verdict {
        _ if old.verdict == new.verdict => return None,
        Verdict::Skip => ChangeKind::NewSkip,
        Verdict::Pass | Verdict::Xpass if has_failed_check(old) => ChangeKind::Fix,
        _ if new.is_failure && (!old.is_failure || old.verdict == Verdict::Xpass) => {
            ChangeKind::NewFailure
        }
        _ => ChangeKind::OtherVerdict,
    })
}

/// Returns the percentage of the determinate values that match the reference.
fn compute_audit_score(counts: AuditCounts) -> f64 {
    100.0 * counts.matched as f64 / counts.count_determinate().max(1) as f64
}

fn is_audit_worse(old: AuditCounts, new: AuditCounts) -> bool {
    compute_audit_score(new) < compute_audit_score(old) || new.wrong > old.wrong
}

fn format_audit(counts: AuditCounts) -> String {
    format!(
        "{:.1}% ({} of {} match, {} wrong)",
        compute_audit_score(counts),
        counts.matched,
        counts.count_determinate(),
        counts.wrong
    )
}

impl fmt::Display for RunDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (kind, lines) in &self.changes {
            writeln!(f, "{} ({}):", kind.get_heading(), lines.len())?;
            for line in lines {
                writeln!(f, "  {line}")?;
            }
            writeln!(f)?;
        }
        for (run, reason) in [
            ("old", &self.old_incomplete_reason),
            ("new", &self.new_incomplete_reason),
        ] {
            if let Some(reason) = reason {
                writeln!(f, "The {run} run is incomplete: {}", escape_line(reason))?;
            }
        }
        write!(
            f,
            "{} compared, {}",
            format_count(self.compared_count, "case"),
            format_count(self.count_regressions(), "regression")
        )
    }
}
