//! States how much of a run an audit has compared.

use super::compare::SubjectKind;
use super::findings::Findings;
use super::sampling::LaneSample;
use super::scalars::{ABSOLUTE_TOLERANCE, HALF_TOLERANCE, RELATIVE_TOLERANCE};
use super::trace::{Termination, Trace};
use super::tracer::{MAX_LANE_VARIABLE_SIZE, MAX_VARIABLE_SIZE};

/// Returns one clause for each limit that applied to the first reference run and to the subject.
pub(super) fn describe_coverage(
    (reference, subject): (&Trace, &Trace),
    lane_sample: &LaneSample,
    findings: &Findings,
    kind: SubjectKind,
) -> Vec<String> {
    let mut sampled_count = 0;
    let mut hit_count = 0;
    for thread in subject.threads.values() {
        sampled_count += thread.snapshots.len();
        hit_count += thread.hit_counts.values().sum::<u32>() as usize;
    }
    let line_count = findings.cells.len();
    let truncated_count = subject.truncated_lines.len().min(line_count);
    let qualifier = if truncated_count > 0 { "at least " } else { "" };
    let mut clauses = vec![format!(
        "read {sampled_count} of {qualifier}{hit_count} hits on {line_count} lines"
    )];
    let lane_count = lane_sample.count_sampled_lanes();
    if lane_count > 0 {
        let launch_size = lane_sample.max_launch_size.max(lane_count as u64);
        clauses.push(format!("sampled {lane_count} of {launch_size} lanes"));
    }
    if sampled_count < hit_count || truncated_count > 0 {
        let hit_limit = lane_sample.get_min_hit_limit();
        clauses.push(format!("sampled the first {hit_limit} hits of each line"));
    }
    if truncated_count > 0 {
        clauses.push(format!(
            "stopped tracing {truncated_count} lines before the program ended"
        ));
    }
    if reference.has_opaque_variable || subject.has_opaque_variable {
        let mut clause = format!(
            "skipped variables of more than {MAX_VARIABLE_SIZE} bytes or of an undecoded type"
        );
        if lane_count > 0 {
            clause += &format!(
                ", and read those of more than {MAX_LANE_VARIABLE_SIZE} bytes on one lane of each wave"
            );
        }
        clauses.push(clause);
    }
    if reference.has_other_threads {
        clauses.push("traced only the main thread".into());
    }
    if findings.unverified_count > 0 {
        clauses.push(format!(
            "could not classify {} differing values, because the reference was sampled",
            findings.unverified_count
        ));
    }
    if !matches!(reference.termination, Termination::Exited(0)) {
        clauses.push(format!("the reference {}", reference.termination));
    }
    if !kind.has_same_code {
        clauses.push(format!(
            "compared floats within {RELATIVE_TOLERANCE:e} relative ({HALF_TOLERANCE:e} for 16 bits) or {ABSOLUTE_TOLERANCE:e} absolute"
        ));
    }
    clauses
}
