//! Compares the lines on which the subject and the reference stop, and the backtraces.

use std::collections::BTreeSet;

use super::baseline::ReferenceStop;
use super::code::LineId;
use super::compare::Comparison;
use super::findings::{DifferenceKind, Findings, LineDifference, StopPosition};
use super::sampling::ThreadKey;
use super::trace::{CallFrame, Site, Snapshot, Trace};

impl Comparison<'_> {
    /// Records each line that the subject reaches less often or more often than the reference.
    pub(super) fn compare_hit_counts(
        &self,
        reference_sites: &BTreeSet<Site>,
        findings: &mut Findings,
    ) {
        let subject_sites = self.subject.collect_sites();
        let reference_threads = self.baseline.trace.threads.keys();
        let threads: BTreeSet<_> = reference_threads
            .chain(self.subject.threads.keys())
            .collect();
        for &site in reference_sites.union(&subject_sites) {
            findings.cells.entry(site.line).or_default();
            let is_common = reference_sites.contains(&site) && subject_sites.contains(&site);
            if !self.is_comparable(site, is_common) {
                continue;
            }
            for &&thread in &threads {
                let Some((expected, actual)) = self.find_hit_count_difference(thread, site) else {
                    continue;
                };
                // Other code may have another number of breakpoint hits in a loop.
                if !self.kind.has_same_code && expected != 0 && actual != 0 {
                    continue;
                }
                let kind = if actual < expected {
                    DifferenceKind::Unreached
                } else {
                    DifferenceKind::Extra
                };
                let difference = LineDifference {
                    description: self.describe_hit_counts(site.line, thread, expected, actual),
                    thread,
                    breakpoint_hit: Some(actual.min(expected) + 1),
                    expected_functions: Vec::new(),
                };
                findings
                    .differences
                    .entry((site.line, kind))
                    .or_insert(difference);
            }
        }
    }

    /// Returns whether both programs must agree on the hits of `site`. `is_common` is whether both
    /// debuggers stopped at `site`.
    fn is_comparable(&self, site: Site, is_common: bool) -> bool {
        let line = site.line;
        if self.baseline.varying_lines.contains(&line) {
            return false;
        }
        if self.reference_code.has_prologue(line) || self.subject_code.has_prologue(line) {
            let is_reached = |trace: &Trace| {
                let mut threads = trace.threads.values();
                threads.any(|thread| thread.count_line_hits(line) > 0)
            };
            // A breakpoint on a function of one line cannot move to another line.
            let is_dropped = self.reference_code.has_whole_function(line)
                && !self.kind.is_on_gpu
                && !is_reached(self.subject);
            return is_dropped || (self.kind.has_same_code && is_common);
        }
        if self.kind.has_same_code {
            // Debuggers differ in which further rows of a line get a breakpoint location.
            let is_first_row = |address| {
                self.reference_code.is_in_first_row(line, address)
                    || (!self.reference_code.has_line(line)
                        && self.subject_code.is_in_first_row(line, address))
            };
            return is_common || site.address.is_some_and(is_first_row);
        }
        if self.sources.has_no_expression(line) {
            return false;
        }
        let lacks_line = !self.kind.is_on_gpu && !self.subject_code.has_line(line);
        self.kind.is_optimized || lacks_line || self.is_contiguous(line)
    }

    /// Returns the reference's and the subject's number of hits of `site` on `thread`, if the
    /// numbers are known to differ. For different code, the numbers are those of the whole line.
    pub(super) fn find_hit_count_difference(
        &self,
        thread: ThreadKey,
        site: Site,
    ) -> Option<(u32, u32)> {
        let count_hits = |trace: &Trace| match trace.threads.get(&thread) {
            None => 0,
            Some(trace) if self.kind.has_same_code => *trace.hit_counts.get(&site).unwrap_or(&0),
            Some(trace) => trace.count_line_hits(site.line),
        };
        let expected = count_hits(self.baseline.trace);
        let actual = count_hits(self.subject);
        let shorter_trace = if actual < expected {
            self.subject
        } else {
            self.baseline.trace
        };
        let is_known = !shorter_trace.truncated_lines.contains(&site.line);
        (actual != expected && is_known).then_some((expected, actual))
    }

    fn describe_hit_counts(
        &self,
        line: LineId,
        thread: ThreadKey,
        expected: u32,
        actual: u32,
    ) -> String {
        match (expected, actual) {
            (_, 0) if !self.subject_code.has_line(line) => {
                format!(
                    "{thread} executes the line in the reference, but the line table has no row for the line"
                )
            }
            (_, 0) => format!(
                "{thread} executes the line in the reference, but never stopped on the line"
            ),
            (0, _) => format!(
                "{thread} stopped on the line, but never executes the line in the reference"
            ),
            _ => format!(
                "the line's hit count on {thread} is {actual}, and is {expected} in the reference"
            ),
        }
    }

    /// Records a difference unless the backtrace of `snapshot` agrees with one of `candidates`.
    pub(super) fn compare_backtrace(
        &self,
        (position, snapshot): (StopPosition, &Snapshot),
        (candidates, is_aligned): (&[&ReferenceStop<'_>], bool),
        findings: &mut Findings,
    ) {
        let mut line_stops = Vec::new();
        if !is_aligned {
            let stops = self.baseline.get_stops(position.thread).iter();
            line_stops.extend(stops.filter(|stop| stop.snapshot.site.line == snapshot.site.line));
        }
        let stops = if is_aligned { candidates } else { &line_stops };
        let Some(first_stop) = stops.first() else {
            return;
        };
        // The reference may have sampled none of the calls with the subject's call path.
        let thread_trace = &self.baseline.trace.threads[&position.thread];
        let has_all_hits = thread_trace.count_line_hits(snapshot.site.line) as usize == stops.len();
        let is_accepted = |stop: &&ReferenceStop<'_>| {
            stop.is_diverged || self.accepts_backtrace(&stop.snapshot.frames, &snapshot.frames)
        };
        if stops.iter().any(is_accepted) || !(is_aligned || has_all_hits) {
            return;
        }
        let expected = &first_stop.snapshot.frames;
        let difference = LineDifference {
            description: format!(
                "at {}, the backtrace is {}, and is {} in the reference",
                position.format_hit(),
                format_backtrace(&snapshot.frames),
                format_backtrace(expected)
            ),
            thread: position.thread,
            breakpoint_hit: position.breakpoint_hit,
            expected_functions: expected
                .iter()
                .map(|frame| frame.function.clone())
                .collect(),
        };
        let key = (snapshot.site.line, DifferenceKind::Backtrace);
        findings.differences.entry(key).or_insert(difference);
    }

    fn accepts_backtrace(&self, expected: &[CallFrame], actual: &[CallFrame]) -> bool {
        if self.kind.has_same_code {
            return expected == actual;
        }
        // Compilers attribute a call that spans several lines to different lines.
        let mut expected_functions = expected.iter().map(|frame| &frame.function);
        let mut actual_functions = actual.iter().map(|frame| &frame.function);
        if !self.kind.is_optimized {
            return expected_functions.eq(actual_functions);
        }
        // A tail call removes the caller's frame.
        actual_functions.all(|function| expected_functions.any(|other| other == function))
    }
}

/// Formats `frames` as in `[square:4, main:12]`, without the outer frames of a deep stack.
fn format_backtrace(frames: &[CallFrame]) -> String {
    const MAX_FRAME_COUNT: usize = 8;
    let mut texts = Vec::new();
    for frame in frames.iter().take(MAX_FRAME_COUNT) {
        texts.push(format!("{}:{}", frame.function, frame.line.number));
    }
    if frames.len() > MAX_FRAME_COUNT {
        texts.push(format!("{} more frames", frames.len() - MAX_FRAME_COUNT));
    }
    format!("[{}]", texts.join(", "))
}
