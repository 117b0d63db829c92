//! Combines the reference runs, and determines which values and lines are equal in all of them.

use std::collections::{BTreeSet, HashMap};

use dbgtest_core::value::Value;
use dbgtest_core::variable::is_opaque_value;

use super::code::LineId;
use super::sampling::ThreadKey;
use super::scalars::{
    Selector, are_scalars_equal, is_address, is_unavailable, select_part, visit_scalars,
};
use super::trace::{Site, Snapshot, ThreadTrace, Trace};

/// The result of reading one scalar in every reference run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Expectation<'a> {
    /// Every run that has the scalar has this value.
    Value(&'a Value),
    /// The runs differ.
    Indeterminate,
    /// The reference does not have the scalar, or cannot read the scalar.
    Unknown,
}

/// A snapshot of the first reference run, with the snapshots of the same stop in the other runs.
pub(super) struct ReferenceStop<'a> {
    pub snapshot: &'a Snapshot,
    /// The snapshot of each other run, if that run sampled the stop.
    pub reruns: Vec<Option<&'a Snapshot>>,
    /// Whether the thread took another path to this stop in another run.
    pub is_diverged: bool,
}

/// The values of one variable at a [`ReferenceStop`].
pub(super) struct ReferenceVariable<'a> {
    pub value: &'a Value,
    rerun_values: Vec<&'a Value>,
    pub is_indeterminate: bool,
}

impl<'a> ReferenceStop<'a> {
    pub fn find_variable(&self, name: &str) -> Option<ReferenceVariable<'a>> {
        let reruns = self.reruns.iter().flatten();
        Some(ReferenceVariable {
            value: self.snapshot.find_variable(name)?,
            rerun_values: reruns
                .filter_map(|rerun| rerun.find_variable(name))
                .collect(),
            is_indeterminate: self.is_diverged,
        })
    }
}

impl<'a> ReferenceVariable<'a> {
    /// Returns the expectation for the scalar at `path`.
    pub fn get_expectation(&self, path: &[Selector<'_>]) -> Expectation<'a> {
        let Some(scalar) = select_part(self.value, path).filter(|part| !is_opaque_value(part))
        else {
            return Expectation::Unknown;
        };
        let is_equal = |value: &&Value| match select_part(value, path) {
            Some(part) => is_opaque_value(part) || are_scalars_equal(scalar, part, false),
            None => false,
        };
        if self.is_indeterminate || !self.rerun_values.iter().all(is_equal) {
            Expectation::Indeterminate
        } else if is_unavailable(scalar) {
            Expectation::Unknown
        } else {
            Expectation::Value(scalar)
        }
    }

    /// Returns whether a run other than the first has the scalar at `path`.
    pub fn is_confirmed(&self, path: &[Selector<'_>]) -> bool {
        let mut parts = self
            .rerun_values
            .iter()
            .map(|value| select_part(value, path));
        parts.any(|part| !part.is_some_and(is_opaque_value))
    }
}

/// The reference runs of one side.
pub(super) struct Baseline<'a> {
    pub trace: &'a Trace,
    stops: HashMap<ThreadKey, Vec<ReferenceStop<'a>>>,
    /// The lines whose hit count on some thread differs between two runs.
    pub varying_lines: BTreeSet<LineId>,
}

impl<'a> Baseline<'a> {
    /// Combines the first run `trace` with `reruns`.
    pub fn new(trace: &'a Trace, reruns: &[&'a Trace]) -> Self {
        let empty_trace = ThreadTrace::default();
        let mut baseline = Self {
            trace,
            stops: HashMap::new(),
            varying_lines: BTreeSet::new(),
        };
        for (&thread, thread_trace) in &trace.threads {
            let create_stop = |snapshot| ReferenceStop {
                snapshot,
                reruns: Vec::new(),
                is_diverged: false,
            };
            let mut stops: Vec<_> = thread_trace.snapshots.iter().map(create_stop).collect();
            for rerun in reruns {
                let is_complete = |line: LineId| {
                    !trace.truncated_lines.contains(&line) && !rerun.truncated_lines.contains(&line)
                };
                let snapshots = rerun.threads.get(&thread).map(|other| &other.snapshots[..]);
                add_rerun(&mut stops, snapshots.unwrap_or_default(), &is_complete);
                let rerun_trace = rerun.threads.get(&thread).unwrap_or(&empty_trace);
                for site in thread_trace
                    .hit_counts
                    .keys()
                    .chain(rerun_trace.hit_counts.keys())
                {
                    if is_complete(site.line)
                        && thread_trace.hit_counts.get(site) != rerun_trace.hit_counts.get(site)
                    {
                        baseline.varying_lines.insert(site.line);
                    }
                }
            }
            baseline.stops.insert(thread, stops);
        }
        baseline
    }

    /// Returns the sampled stops of `thread`, in order.
    pub fn get_stops(&self, thread: ThreadKey) -> &[ReferenceStop<'a>] {
        self.stops.get(&thread).map_or(&[], |stops| stops)
    }

    /// Returns the sampled stops of every thread, in no particular order.
    pub fn iter_stops(&self) -> impl Iterator<Item = &ReferenceStop<'a>> {
        self.stops.values().flatten()
    }

    /// Returns the first line on which the runs took different paths, if any.
    pub fn find_divergence(&self) -> Option<LineId> {
        let diverged_stops = self.iter_stops().filter(|stop| stop.is_diverged);
        let first_stop = diverged_stops.min_by_key(|stop| stop.snapshot.stop_index);
        let first_line = first_stop.map(|stop| stop.snapshot.site.line);
        first_line.or(self.varying_lines.first().copied())
    }

    /// Returns the first variable, and the line, at which a scalar other than an address differs
    /// between the runs.
    pub fn find_varying_variable(&self) -> Option<(&'a str, LineId)> {
        let mut stops: Vec<_> = self.iter_stops().collect();
        stops.sort_by_key(|stop| stop.snapshot.stop_index);
        for stop in stops {
            for (name, value) in &stop.snapshot.variables {
                let variable = stop.find_variable(name)?;
                let mut is_varying = false;
                visit_scalars(value, &mut Vec::new(), &mut |path, scalar| {
                    is_varying |= !is_address(scalar)
                        && variable.get_expectation(path) == Expectation::Indeterminate;
                });
                if is_varying {
                    return Some((name, stop.snapshot.site.line));
                }
            }
        }
        None
    }
}

/// Adds the `snapshots` of one thread in another run to that thread's `stops`. `is_complete` returns
/// whether both runs recorded every hit of a line.
fn add_rerun<'a>(
    stops: &mut [ReferenceStop<'a>],
    snapshots: &'a [Snapshot],
    is_complete: &dyn Fn(LineId) -> bool,
) {
    let get_key = |snapshot: &Snapshot| (snapshot.site, snapshot.site_hit);
    let snapshots_by_key: HashMap<(Site, u32), _> = snapshots
        .iter()
        .map(|snapshot| (get_key(snapshot), snapshot))
        .collect();
    let own_keys: BTreeSet<_> = stops.iter().map(|stop| get_key(stop.snapshot)).collect();
    // The first run may have had a lower hit limit, because that run selects the sample.
    let own_sites: BTreeSet<_> = own_keys.iter().map(|(site, _)| *site).collect();
    let mut path = snapshots.iter().map(get_key).filter(|key| {
        is_complete(key.0.line) && (own_keys.contains(key) || !own_sites.contains(&key.0))
    });
    let mut is_diverged = false;
    for stop in stops {
        let key = get_key(stop.snapshot);
        is_diverged |= is_complete(key.0.line) && path.next() != Some(key);
        stop.is_diverged |= is_diverged;
        stop.reruns.push(snapshots_by_key.get(&key).copied());
    }
}
