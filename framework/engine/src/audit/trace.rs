//! Defines the record of one run of the program. Sampling bounds the size of the record.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use dbgtest_core::stop::Fault;
use dbgtest_core::value::Value;

use super::code::LineId;
use super::sampling::ThreadKey;

/// The way in which a run ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Termination {
    Exited(i32),
    Killed(String),
    Faulted(Fault),
}

impl fmt::Display for Termination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(formatter, "exited with status {status}"),
            Self::Killed(signal) => write!(formatter, "was killed by {signal}"),
            Self::Faulted(fault) => write!(formatter, "had the GPU fault `{}`", fault.name()),
        }
    }
}

/// The location of a stop. A debugger may set a breakpoint at several addresses of one line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub line: LineId,
    /// The address in the binary, which is unknown on a real GPU.
    pub address: Option<u64>,
}

/// A stack frame in an audited file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct CallFrame {
    /// The function's name without scopes or template arguments, which debuggers format differently.
    pub function: String,
    pub line: LineId,
}

/// Returns whether two backtraces are in the same function, called from the same lines.
pub(super) fn have_same_call_path(left: &[CallFrame], right: &[CallFrame]) -> bool {
    have_same_function(left, right) && left.get(1..) == right.get(1..)
}

/// Returns whether the innermost frames of two backtraces are in the same function.
pub(super) fn have_same_function(left: &[CallFrame], right: &[CallFrame]) -> bool {
    left.first().map(|frame| &frame.function) == right.first().map(|frame| &frame.function)
}

/// The state of one thread or lane at one stop.
pub(super) struct Snapshot {
    pub site: Site,
    /// The number of earlier stops of the thread at `site`.
    pub site_hit: u32,
    /// The number of earlier stops of the thread on the line.
    pub line_hit: u32,
    /// The number of stops, including this stop, that the line's own breakpoint has caused on the
    /// thread. `None` if the breakpoint of another line caused this stop.
    pub breakpoint_hit: Option<u32>,
    /// The number of earlier stops of the program.
    pub stop_index: u64,
    /// The backtrace, innermost frame first.
    pub frames: Rc<[CallFrame]>,
    pub variables: Vec<(Rc<str>, Rc<Value>)>,
}

impl Snapshot {
    pub fn find_variable(&self, name: &str) -> Option<&Value> {
        let (_, value) = self.variables.iter().find(|(other, _)| **other == *name)?;
        Some(value)
    }
}

/// The stops of one thread or lane.
#[derive(Default)]
pub(super) struct ThreadTrace {
    /// The sampled stops, in order.
    pub snapshots: Vec<Snapshot>,
    /// The number of stops at each site, including the stops that were not sampled.
    pub hit_counts: BTreeMap<Site, u32>,
}

impl ThreadTrace {
    pub fn count_line_hits(&self, line: LineId) -> u32 {
        let create_site = |address| Site { line, address };
        let sites = create_site(None)..=create_site(Some(u64::MAX));
        self.hit_counts.range(sites).map(|(_, count)| count).sum()
    }
}

/// One run of the program.
pub(super) struct Trace {
    pub threads: BTreeMap<ThreadKey, ThreadTrace>,
    /// The lines whose breakpoints were deleted before the program ended, so that the hit counts
    /// are lower bounds.
    pub truncated_lines: BTreeSet<LineId>,
    /// Whether a host thread other than the main thread stopped.
    pub has_other_threads: bool,
    /// Whether a variable was too large to read, or has a type that dbgtest does not decode.
    pub has_opaque_variable: bool,
    pub termination: Termination,
    pub output: String,
}

impl Trace {
    /// Returns each site at which a thread stopped.
    pub fn collect_sites(&self) -> BTreeSet<Site> {
        let threads = self.threads.values();
        threads
            .flat_map(|thread| thread.hit_counts.keys().copied())
            .collect()
    }
}
