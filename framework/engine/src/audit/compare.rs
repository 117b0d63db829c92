//! Pairs each stop of the subject with stops of the reference, and classifies each scalar.

use std::collections::BTreeSet;

use dbgtest_core::audit::{AuditCounts, ValueClass};
use dbgtest_core::value::Value;
use dbgtest_core::variable::is_opaque_value;

use super::baseline::{Baseline, Expectation, ReferenceStop, ReferenceVariable};
use super::code::{CodeMap, LineId, Sources};
use super::findings::{Findings, StopPosition, ValueFinding};
use super::history::Suspect;
use super::sampling::ThreadKey;
use super::scalars::{
    Selector, are_scalars_equal, format_path, get_integer, is_address, is_unavailable, select_part,
    visit_scalars,
};
use super::trace::{Site, Snapshot, Trace, have_same_call_path, have_same_function};

/// The number of low address bits in which two addresses of one memory region may differ.
const REGION_BIT_COUNT: u32 = 24;

/// The ways in which the subject's program differs from the reference's program.
#[derive(Debug, Clone, Copy)]
pub(super) struct SubjectKind {
    /// Whether both programs have the same machine code, so that stops are paired by address.
    pub has_same_code: bool,
    pub is_optimized: bool,
    /// Whether the subject's kernels run on a GPU, and so have another compiler and scheduler.
    pub is_on_gpu: bool,
}

/// The inputs of a comparison of one side.
pub(super) struct Comparison<'a> {
    pub kind: SubjectKind,
    pub sources: &'a Sources,
    pub baseline: &'a Baseline<'a>,
    pub reference_code: &'a CodeMap,
    pub subject: &'a Trace,
    pub subject_code: &'a CodeMap,
    /// The paths of both executables, which `argv[0]` points to.
    pub program_paths: [String; 2],
}

/// A stop of the subject, with the stops of the reference that may be at the same point.
struct Pairing<'a> {
    thread: ThreadKey,
    snapshot: &'a Snapshot,
    candidates: Vec<&'a ReferenceStop<'a>>,
    /// Whether the only candidate is known to be at the same point of the execution.
    is_aligned: bool,
}

/// The result of comparing one scalar with the candidates of a [`Pairing`].
enum ScalarResult<'a> {
    NotCompared,
    Accepted(ValueClass),
    /// The subject lacks the expected value, in the way that the class describes.
    Unavailable(ValueClass, &'a Value),
    Different(&'a Value),
}

impl<'a> Comparison<'a> {
    /// Classifies the subject's values. A value that the reference may have between two of its
    /// stops is returned as a suspect instead.
    pub fn compare_traces(&self) -> (Findings, Vec<Suspect<'a>>) {
        let mut classifier = Classifier {
            comparison: self,
            findings: Findings::default(),
            suspects: Vec::new(),
            address_regions: None,
        };
        let reference_sites = self.baseline.trace.collect_sites();
        self.compare_hit_counts(&reference_sites, &mut classifier.findings);
        for (&thread, thread_trace) in &self.subject.threads {
            for snapshot in &thread_trace.snapshots {
                let pairing = self.pair_stop(thread, snapshot, &reference_sites);
                let position = StopPosition::new(thread, snapshot);
                self.compare_backtrace(
                    (position, snapshot),
                    (&pairing.candidates, pairing.is_aligned),
                    &mut classifier.findings,
                );
                classifier.compare_variables(&pairing);
            }
        }
        (classifier.findings, classifier.suspects)
    }

    fn pair_stop(
        &self,
        thread: ThreadKey,
        snapshot: &'a Snapshot,
        reference_sites: &BTreeSet<Site>,
    ) -> Pairing<'a> {
        let site = snapshot.site;
        let stops = self.baseline.get_stops(thread).iter();
        let mut candidates: Vec<_> = stops
            .filter(|stop| stop.snapshot.site.line == site.line)
            .collect();
        let is_aligned = !self.kind.is_optimized
            && (!self.kind.has_same_code || reference_sites.contains(&site))
            && self.have_equal_hit_counts(thread, site);
        // Two compilers may disagree on which variables are in scope or live at a closing brace.
        if self.kind.is_on_gpu && self.sources.has_no_expression(site.line) {
            candidates.clear();
        }
        if is_aligned && self.kind.has_same_code {
            candidates.retain(|stop| {
                stop.snapshot.site == site && stop.snapshot.site_hit == snapshot.site_hit
            });
        } else if is_aligned {
            candidates.retain(|stop| stop.snapshot.line_hit == snapshot.line_hit);
        } else {
            select_calls(&mut candidates, snapshot);
        }
        Pairing {
            thread,
            snapshot,
            candidates,
            is_aligned,
        }
    }

    /// Returns whether the nth hit of `site` on `thread` is the same event in both programs.
    fn have_equal_hit_counts(&self, thread: ThreadKey, site: Site) -> bool {
        if !self.kind.has_same_code && !self.is_contiguous(site.line) {
            return false;
        }
        self.find_hit_count_difference(thread, site).is_none()
    }

    /// Returns whether both programs have one range of code for `line` in each function.
    pub(super) fn is_contiguous(&self, line: LineId) -> bool {
        self.reference_code.is_contiguous(line) && self.subject_code.is_contiguous(line)
    }
}

/// Retains the `stops` that have the call path of `snapshot`. If no stop has that path, as after a
/// tail call, retains the stops in the function of `snapshot`.
fn select_calls(stops: &mut Vec<&ReferenceStop<'_>>, snapshot: &Snapshot) {
    let has_path =
        |stop: &&ReferenceStop<'_>| have_same_call_path(&stop.snapshot.frames, &snapshot.frames);
    if stops.iter().any(has_path) {
        stops.retain(has_path);
    } else {
        stops.retain(|stop| have_same_function(&stop.snapshot.frames, &snapshot.frames));
    }
}

struct Classifier<'c, 'a> {
    comparison: &'c Comparison<'a>,
    findings: Findings,
    suspects: Vec<Suspect<'a>>,
    /// The memory regions that the reference's pointers point to, computed on first use.
    address_regions: Option<BTreeSet<u64>>,
}

impl<'a> Classifier<'_, 'a> {
    fn compare_variables(&mut self, pairing: &Pairing<'a>) {
        let mut names = BTreeSet::new();
        for stop in &pairing.candidates {
            names.extend(stop.snapshot.variables.iter().map(|(name, _)| &**name));
        }
        for name in names {
            let variables: Vec<_> = pairing
                .candidates
                .iter()
                .filter_map(|stop| self.find_declared_variable(stop, name))
                .collect();
            let actual = pairing.snapshot.find_variable(name);
            let is_optional =
                variables.len() < pairing.candidates.len() || self.is_omitted_global(name, pairing);
            if actual.is_some() || !is_optional {
                self.compare_variable(pairing, name, &variables);
            }
        }
    }

    /// Returns the variable `name` at `stop`, unless the compiler generated the variable.
    fn find_declared_variable(
        &self,
        stop: &ReferenceStop<'a>,
        name: &str,
    ) -> Option<ReferenceVariable<'a>> {
        let code = self.comparison.reference_code;
        let site = stop.snapshot.site;
        let mut variable = stop.find_variable(name)?;
        let Some(address) = site.address else {
            return Some(variable);
        };
        let declaration = code.find_local(name, address).or(code.find_global(name))?;
        // Before its declaration, a variable may have a value from an earlier block or iteration in
        // the same frame, which a fill cannot vary.
        variable.is_indeterminate |= declaration.declaration_line >= Some(site.line.number.into());
        Some(variable)
    }

    /// Returns whether `name` is a global that only the host has, such as a constant that a kernel
    /// uses.
    fn is_omitted_global(&self, name: &str, pairing: &Pairing<'a>) -> bool {
        let comparison = self.comparison;
        let is_local = |stop: &&ReferenceStop<'_>| {
            let address = stop.snapshot.site.address.unwrap_or_default();
            comparison
                .reference_code
                .find_local(name, address)
                .is_some()
        };
        comparison.kind.is_on_gpu
            && comparison.subject_code.find_global(name).is_none()
            && !pairing.candidates.iter().any(is_local)
    }

    fn compare_variable(
        &mut self,
        pairing: &Pairing<'a>,
        name: &'a str,
        variables: &[ReferenceVariable<'a>],
    ) {
        let is_readable = |value: &&Value| !is_opaque_value(value) && !is_unavailable(value);
        let mut values = variables.iter().map(|variable| variable.value);
        let Some(shape) = values.clone().find(is_readable).or(values.next()) else {
            return;
        };
        let subject_value = pairing.snapshot.find_variable(name);
        let mut counts = AuditCounts::default();
        visit_scalars(shape, &mut Vec::new(), &mut |path, _| {
            let actual = subject_value.and_then(|value| select_part(value, path));
            let create_finding = |class, expected: &Value| ValueFinding {
                class,
                position: StopPosition::new(pairing.thread, pairing.snapshot),
                expression: format_path(name, path),
                expected: expected.clone(),
                actual: actual.cloned(),
                is_aligned: pairing.is_aligned,
            };
            match self.compare_scalar(variables, path, actual) {
                ScalarResult::NotCompared => {}
                ScalarResult::Accepted(class) => counts.add_values(class, 1),
                // The CPU device's headers declare other members than a vendor's headers.
                ScalarResult::Unavailable(ValueClass::Missing, _)
                    if self.comparison.kind.is_on_gpu && subject_value.is_some() => {}
                ScalarResult::Unavailable(class, expected) => {
                    self.findings
                        .add_finding(name, create_finding(class, expected));
                }
                ScalarResult::Different(expected) => {
                    let finding = create_finding(ValueClass::Wrong, expected);
                    if !variables.iter().any(|variable| variable.is_confirmed(path)) {
                        self.findings.unverified_count += 1;
                    } else if let Some(class) =
                        self.classify_difference(pairing, name, path, finding)
                    {
                        counts.add_values(class, 1);
                    }
                }
            }
        });
        if counts != AuditCounts::default() {
            let cell = self.findings.get_cell(pairing.snapshot.site.line, name);
            cell.counts.add_counts(counts);
        }
    }

    /// Compares the subject's scalar `actual` with the scalar at `path` in each of `variables`.
    fn compare_scalar(
        &self,
        variables: &[ReferenceVariable<'a>],
        path: &[Selector<'_>],
        actual: Option<&Value>,
    ) -> ScalarResult<'a> {
        if actual.is_some_and(is_opaque_value) {
            return ScalarResult::NotCompared;
        }
        let kind = self.comparison.kind;
        let mut first_expected = None;
        let mut is_indeterminate = false;
        for variable in variables {
            match (variable.get_expectation(path), actual) {
                (Expectation::Unknown, _) => {}
                (Expectation::Indeterminate, _) => is_indeterminate = true,
                (Expectation::Value(expected), Some(actual))
                    if are_scalars_equal(expected, actual, !kind.has_same_code) =>
                {
                    return ScalarResult::Accepted(match (expected, actual) {
                        (
                            Value::Pointer { text: Some(_), .. },
                            Value::Pointer { text: Some(_), .. },
                        ) => ValueClass::Match,
                        _ if is_address(expected) => ValueClass::Indeterminate,
                        _ => ValueClass::Match,
                    });
                }
                (Expectation::Value(expected), _) => {
                    first_expected = first_expected.or(Some(expected))
                }
            }
        }
        match (first_expected, actual) {
            _ if is_indeterminate => ScalarResult::Accepted(ValueClass::Indeterminate),
            (None, _) => ScalarResult::NotCompared,
            (Some(expected), None) => ScalarResult::Unavailable(ValueClass::Missing, expected),
            (Some(expected), Some(actual)) if is_unavailable(actual) => {
                ScalarResult::Unavailable(ValueClass::OptimizedOut, expected)
            }
            (Some(expected), Some(_)) => ScalarResult::Different(expected),
        }
    }

    /// Classifies the readable scalar of `finding`, which differs from the reference. Returns the
    /// class if the scalar is acceptable, and otherwise records the finding or a suspect.
    fn classify_difference(
        &mut self,
        pairing: &Pairing<'a>,
        name: &'a str,
        path: &[Selector<'a>],
        mut finding: ValueFinding,
    ) -> Option<ValueClass> {
        let kind = self.comparison.kind;
        if self.depends_on_address(&finding) || self.depends_on_scheduling(pairing, name, path) {
            return Some(ValueClass::Indeterminate);
        }
        let actual = finding.actual.as_ref()?;
        let is_in_call = self.list_call_stops(pairing).iter().any(|stop| {
            let expectation = stop
                .find_variable(name)
                .map(|variable| variable.get_expectation(path));
            matches!(expectation, Some(Expectation::Value(value))
                if are_scalars_equal(value, actual, !kind.has_same_code))
        });
        if is_in_call && !pairing.is_aligned && !kind.is_optimized {
            // The subject stopped at another point of the line.
            return Some(ValueClass::Match);
        }
        if is_in_call {
            finding.class = ValueClass::Stale;
        }
        if is_in_call || pairing.is_aligned {
            self.findings.add_finding(name, finding);
        } else {
            let frames = pairing.candidates.iter().map(|stop| &*stop.snapshot.frames);
            self.suspects.push(Suspect {
                variable: name,
                path: path.to_vec(),
                call_paths: frames.collect(),
                finding,
            });
        }
        None
    }

    /// Returns the reference's stops in the call of `pairing`. Unless `pairing` is aligned, all
    /// calls with the same call path count as that call.
    fn list_call_stops(&self, pairing: &Pairing<'a>) -> Vec<&'a ReferenceStop<'a>> {
        let stops = self.comparison.baseline.get_stops(pairing.thread).iter();
        let mut stops: Vec<_> = stops.collect();
        let (true, [candidate]) = (pairing.is_aligned, &pairing.candidates[..]) else {
            select_calls(&mut stops, pairing.snapshot);
            return stops;
        };
        select_calls(&mut stops, candidate.snapshot);
        let entry_site = stops[0].snapshot.site;
        let mut calls = stops.chunk_by(|_, next_stop| next_stop.snapshot.site != entry_site);
        let is_candidate = |stop: &&ReferenceStop<'_>| std::ptr::eq(*stop, *candidate);
        let call = calls.find(|call| call.iter().any(is_candidate));
        call.unwrap_or_default().to_vec()
    }

    /// Returns whether the expected value is an integer that holds an address, or a string that
    /// depends on the memory layout or on the executable's path. The reference runs cannot vary every address.
    fn depends_on_address(&mut self, finding: &ValueFinding) -> bool {
        let [reference_path, subject_path] = &self.comparison.program_paths;
        if let Value::Pointer {
            text: Some(text), ..
        } = &finding.expected
        {
            let Some(Value::Pointer {
                text: Some(actual_text),
                ..
            }) = &finding.actual
            else {
                return false;
            };
            // A pointer to one byte is also read as a string, which continues in adjacent objects.
            let is_binary = |character: char| {
                character == char::REPLACEMENT_CHARACTER
                    || (character.is_control() && !character.is_whitespace())
            };
            let may_differ_by_layout = text.contains(is_binary)
                || (!self.comparison.kind.has_same_code
                    && text.chars().next() == actual_text.chars().next());
            return may_differ_by_layout
                || (reference_path != subject_path && reference_path.ends_with(text));
        }
        let get_address = |value: &Value| {
            let number = u64::try_from(get_integer(value)?).ok()?;
            (number > u32::MAX.into()).then_some(number)
        };
        let Some(address) = get_address(&finding.expected) else {
            return false;
        };
        let baseline = self.comparison.baseline;
        let regions = self
            .address_regions
            .get_or_insert_with(|| collect_address_regions(baseline));
        regions.contains(&(address >> REGION_BIT_COUNT))
    }

    /// Returns whether the scalar is indeterminate on another lane of a subject on a GPU. The
    /// reference's schedules can give one lane equal values by coincidence.
    fn depends_on_scheduling(
        &self,
        pairing: &Pairing<'a>,
        name: &str,
        path: &[Selector<'_>],
    ) -> bool {
        let snapshot = pairing.snapshot;
        let is_varying = |stop: &ReferenceStop<'_>| {
            stop.snapshot.site.line == snapshot.site.line
                && stop.snapshot.line_hit == snapshot.line_hit
                && stop.find_variable(name).is_some_and(|variable| {
                    variable.get_expectation(path) == Expectation::Indeterminate
                })
        };
        self.comparison.kind.is_on_gpu && self.comparison.baseline.iter_stops().any(is_varying)
    }
}

/// Returns the memory regions that the pointers of the first reference run point to.
fn collect_address_regions(baseline: &Baseline<'_>) -> BTreeSet<u64> {
    let mut regions = BTreeSet::new();
    for stop in baseline.iter_stops() {
        for (_, value) in &stop.snapshot.variables {
            visit_scalars(value, &mut Vec::new(), &mut |_, scalar| {
                if let Value::Pointer { address, .. } = scalar {
                    regions.insert(address >> REGION_BIT_COUNT);
                }
            });
        }
    }
    regions
}
