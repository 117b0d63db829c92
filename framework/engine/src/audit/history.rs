//! Searches the reference for values that a variable has only between two line breakpoints.
//!
//! An optimised subject may show such a value, as for the final increment of a loop counter. The
//! search stops at every line table row of the functions that have a suspect, and stores nothing.

use std::collections::{BTreeMap, BTreeSet};

use dbgtest_core::session::{Focus, Result};
use dbgtest_core::stop::TargetKind;
use dbgtest_core::variable::{Variable, VariableRequest};

use super::code::get_entry_address;
use super::findings::ValueFinding;
use super::program::{Hit, TraceEvent, TracedProgram};
use super::sampling::ThreadKey;
use super::scalars::{Selector, are_scalars_equal, select_part};
use super::trace::{CallFrame, have_same_call_path};
use super::tracer::MAX_VARIABLE_SIZE;

/// The number of stops on the host after which the search is abandoned.
const MAX_HOST_STOP_COUNT: u64 = 4000;
/// The number of stops on the CPU device after which the search is abandoned.
const MAX_GPU_STOP_COUNT: u64 = 400;

/// A value of the subject that the reference has at none of its sampled stops in the same call.
pub(super) struct Suspect<'a> {
    pub variable: &'a str,
    pub path: Vec<Selector<'a>>,
    /// The reference's backtraces that may correspond to the subject's call.
    pub call_paths: Vec<&'a [CallFrame]>,
    /// The finding to report if the reference never has the value.
    pub finding: ValueFinding,
}

/// The result of [`search_history`].
pub(super) struct SearchResult {
    /// The indices of the suspects whose values the reference does not have.
    pub unmatched_indices: BTreeSet<usize>,
    /// Whether the search reached the end of the program.
    pub is_complete: bool,
}

/// Runs the reference `program` until each value of `suspects` is found. `allows_rounding` selects
/// the comparison of floats.
pub(super) fn search_history(
    program: &mut TracedProgram<'_>,
    suspects: &[Suspect<'_>],
    allows_rounding: bool,
) -> Result<SearchResult> {
    let mut search = Search {
        suspects,
        unmatched_indices: BTreeMap::new(),
        allows_rounding,
    };
    for (index, suspect) in suspects.iter().enumerate() {
        let thread = suspect.finding.position.thread;
        search
            .unmatched_indices
            .entry(thread)
            .or_default()
            .push(index);
    }
    let is_complete = program.start()? && search.run_program(program)?;
    Ok(SearchResult {
        unmatched_indices: search.unmatched_indices.into_values().flatten().collect(),
        is_complete,
    })
}

struct Search<'a> {
    suspects: &'a [Suspect<'a>],
    /// The indices in `suspects` of the values that have not been found, by thread.
    unmatched_indices: BTreeMap<ThreadKey, Vec<usize>>,
    allows_rounding: bool,
}

impl Search<'_> {
    /// Returns whether the search was conclusive.
    fn run_program(&mut self, program: &mut TracedProgram<'_>) -> Result<bool> {
        let code = program.code;
        let suspect_lines: BTreeSet<_> = self
            .suspects
            .iter()
            .map(|suspect| suspect.finding.position.site.line)
            .collect();
        let mut lines = BTreeSet::new();
        for function_index in 0..code.functions.len() {
            let function_lines = code.get_function_lines(function_index);
            if !function_lines.is_disjoint(&suspect_lines) {
                lines.extend(function_lines);
            }
        }
        let mut max_stop_count = MAX_HOST_STOP_COUNT;
        if program.side == TargetKind::Gpu {
            max_stop_count = MAX_GPU_STOP_COUNT;
            // An address breakpoint requires a stopped lane.
            let mut ids = Vec::new();
            for &line in &lines {
                ids.push(program.insert_line_breakpoint(line)?);
            }
            match program.run_to_next_event()? {
                TraceEvent::Hit(hit) => self.read_stop(program, &hit)?,
                TraceEvent::End(_) => return Ok(false),
            }
            for id in ids {
                program.session.delete(id)?;
            }
        }
        let rows = lines.iter().flat_map(|&line| code.get_rows(line));
        let mut addresses: BTreeSet<_> = rows.map(|row| row.start).collect();
        for address in code.functions.iter().filter_map(get_entry_address) {
            addresses.remove(&address);
        }
        for address in addresses {
            if program.insert_address_breakpoint(address)?.is_none() {
                return Ok(false);
            }
        }
        while !self.unmatched_indices.is_empty() {
            if program.stop_count >= max_stop_count {
                return Ok(false);
            }
            match program.run_to_next_event()? {
                TraceEvent::Hit(hit) => self.read_stop(program, &hit)?,
                TraceEvent::End(_) => break,
            }
        }
        Ok(true)
    }

    fn read_stop(&mut self, program: &mut TracedProgram<'_>, hit: &Hit) -> Result<()> {
        let Some(site) = hit.site.filter(|_| !hit.is_other_thread) else {
            return Ok(());
        };
        let mut threads = vec![(ThreadKey::Host, Focus::Host)];
        if program.side == TargetKind::Gpu {
            let lanes = program.session.wave()?.map(|wave| wave.lanes);
            let lanes = lanes.into_iter().flatten();
            threads = lanes.map(|lane| (lane.into(), Focus::Lane(lane))).collect();
        }
        let globals = program.code.list_used_globals(site.line, program.sources);
        let names = program.code.list_lookup_names(site.line, globals);
        for (thread, focus) in threads {
            let Some(indices) = self.unmatched_indices.get_mut(&thread) else {
                continue;
            };
            program.move_focus(focus)?;
            let frames = program.read_backtrace()?;
            let variables = program.read_variables(VariableRequest {
                names: &names,
                max_size: MAX_VARIABLE_SIZE,
            })?;
            indices.retain(|&index| {
                !self.suspects[index].is_observed(&frames, &variables, self.allows_rounding)
            });
            if indices.is_empty() {
                self.unmatched_indices.remove(&thread);
            }
        }
        Ok(())
    }
}

impl Suspect<'_> {
    /// Returns whether the `variables` of the reference's stop in `frames` have the suspect's value.
    fn is_observed(
        &self,
        frames: &[CallFrame],
        variables: &[Variable],
        allows_rounding: bool,
    ) -> bool {
        let variable = variables
            .iter()
            .find(|variable| variable.name == self.variable);
        let scalar = variable.and_then(|variable| select_part(&variable.value, &self.path));
        let (Some(scalar), Some(actual)) = (scalar, &self.finding.actual) else {
            return false;
        };
        are_scalars_equal(scalar, actual, allows_rounding)
            && self
                .call_paths
                .iter()
                .any(|path| have_same_call_path(path, frames))
    }
}
