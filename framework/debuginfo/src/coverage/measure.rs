//! Measures each variable of a unit in bytes and in source lines, and aggregates the results by
//! source function.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::digest::digest_locations;
use super::entries::{Instance, UnitEntries, VariableEntry, read_unit};
use super::{CoverageRatio, CoverageTotals, FunctionCopy, ImageCoverage, VariableCoverage};
use crate::dwarf::lines::LineTable;
use crate::dwarf::unit::Unit;
use crate::dwarf::{DebugInfo, Problem, Ranges};

/// The address of an instruction at which a line table row starts, and the row's line.
type LineStart = (u64, u32);

/// Measures all units of `info`. With `records_copies`, also records each out-of-line function.
pub(super) fn measure_image<'d>(
    info: &DebugInfo<'d>,
    records_copies: bool,
) -> Result<ImageCoverage<'d>, Problem> {
    if let Some(problem) = info.unit_errors.first() {
        return Err(problem.clone());
    }
    info.read_budget.reset_usage();
    let mut line_starts = Vec::new();
    for table_result in info.map_line_tables(read_line_starts) {
        line_starts.extend(table_result?);
    }
    line_starts.par_sort_by_key(|(address, _)| *address);
    // Each thread merges its units as it reads them, which bounds the memory for duplicates.
    let partial_results: Vec<_> = info
        .units
        .par_iter()
        .try_fold(ImageCoverage::default, |mut coverage, unit| {
            let entries = read_unit(info, unit)?;
            add_unit(&mut coverage, info, &entries, &line_starts);
            if records_copies {
                add_copies(&mut coverage, info, unit, &entries);
            }
            Ok::<_, Problem>(coverage)
        })
        .collect();
    let mut coverage = ImageCoverage::default();
    for partial_result in partial_results {
        coverage.add_coverage(partial_result?);
    }
    Ok(coverage)
}

fn read_line_starts(table: &LineTable) -> Result<Vec<LineStart>, Problem> {
    let mut line_starts = Vec::new();
    table.visit_instruction_rows(&mut table.parse_program()?, |row, is_marker| {
        if !is_marker {
            line_starts.push((row.address, row.line as u32));
        }
    })?;
    Ok(line_starts)
}

fn add_unit<'d>(
    coverage: &mut ImageCoverage<'d>,
    info: &DebugInfo<'d>,
    entries: &UnitEntries<'d>,
    line_starts: &[LineStart],
) {
    coverage.parameters += entries.parameters;
    coverage.locals += entries.locals;
    let mut root_totals = vec![CoverageTotals::default(); entries.instances.len()];
    let mut own_starts = Vec::new();
    let mut measurement = VariableCoverage::default();
    // A search of one function's rows is much faster than a search of the image's rows.
    let mut root_starts = vec![&line_starts[..0]; entries.instances.len()];
    for (index, instance) in entries.instances.iter().enumerate() {
        if instance.root_index == index {
            root_starts[index] =
                slice_line_starts(line_starts, &entries.scopes[instance.scope_index]);
        }
        let function = coverage.functions.entry(instance.id).or_default();
        if !instance.variables.is_empty() {
            select_line_starts(
                entries,
                instance,
                root_starts[instance.root_index],
                &mut own_starts,
            );
        }
        for variable in &instance.variables {
            measure_variable(entries, variable, &own_starts, &mut measurement);
            root_totals[instance.root_index] += measurement.get_totals();
            let aggregate = function.variables.entry(variable.name).or_default();
            aggregate.add_coverage(&measurement);
        }
    }
    for (index, instance) in entries.instances.iter().enumerate() {
        if instance.root_index == index && is_kernel(info, &entries.scopes[instance.scope_index]) {
            coverage.kernels.push((instance.id, root_totals[index]));
        }
    }
}

fn is_kernel(info: &DebugInfo, code: &Ranges) -> bool {
    let kernels = &info.main.kernels;
    code.iter().any(|range| {
        kernels
            .binary_search_by_key(&range.start, |kernel| kernel.addresses.start)
            .is_ok()
    })
}

/// Returns the `line_starts` from the first address of `code` to the last.
fn slice_line_starts<'a>(line_starts: &'a [LineStart], code: &Ranges) -> &'a [LineStart] {
    let (Some(first), Some(last)) = (code.iter().next(), code.iter().last()) else {
        return &[];
    };
    let start_index = line_starts.partition_point(|(address, _)| *address < first.start);
    let end_index = line_starts.partition_point(|(address, _)| *address < last.end);
    &line_starts[start_index..end_index]
}

/// Sets `own_starts` to the `line_starts` that are in `instance` and in none of its inlined calls,
/// in line order.
fn select_line_starts(
    entries: &UnitEntries,
    instance: &Instance,
    line_starts: &[LineStart],
    own_starts: &mut Vec<LineStart>,
) {
    own_starts.clear();
    let inlined_calls: Ranges = instance.inlined_calls.iter().cloned().collect();
    for range in entries.scopes[instance.scope_index].iter() {
        let first_index = line_starts.partition_point(|(address, _)| *address < range.start);
        for &(address, line) in &line_starts[first_index..] {
            if address >= range.end {
                break;
            }
            if !inlined_calls.contains(address) {
                own_starts.push((address, line));
            }
        }
    }
    own_starts.sort_unstable_by_key(|(_, line)| *line);
}

/// Overwrites `measurement` with the coverage of `variable`. `own_starts` is in line order.
fn measure_variable(
    entries: &UnitEntries,
    variable: &VariableEntry,
    own_starts: &[LineStart],
    measurement: &mut VariableCoverage,
) {
    let scope = &entries.scopes[variable.scope_index];
    let locations = &entries.locations[variable.location_indices.clone()];
    let is_always_located =
        variable.constant.is_some() || locations.iter().any(|(range, _)| range.is_none());
    let located_ranges = if is_always_located {
        scope
    } else {
        let ranges = locations.iter().filter_map(|(range, _)| range.clone());
        &Ranges::from_iter(ranges).intersection(scope)
    };
    measurement.bytes = CoverageRatio {
        covered: located_ranges.count_bytes(),
        total: scope.count_bytes(),
    };
    for (lines, ranges) in [
        (&mut measurement.scope_lines, scope),
        (&mut measurement.covered_lines, located_ranges),
    ] {
        lines.clear();
        for (address, line) in own_starts {
            if lines.last() != Some(line) && ranges.contains(*address) {
                lines.push(*line);
            }
        }
    }
}

fn add_copies<'d>(
    coverage: &mut ImageCoverage<'d>,
    info: &DebugInfo<'d>,
    unit: &Unit<'d>,
    entries: &UnitEntries<'d>,
) {
    let mut copies = BTreeMap::new();
    for instance in &entries.instances {
        let root = &entries.instances[instance.root_index];
        let copy = copies
            .entry(instance.root_index)
            .or_insert_with(|| FunctionCopy {
                id: root.id,
                code: entries.scopes[root.scope_index].clone(),
                location_digests: BTreeMap::new(),
            });
        for variable in &instance.variables {
            let digest = digest_locations(info, unit, entries, root, variable);
            let sum = copy.location_digests.entry(variable.name).or_default();
            *sum = sum.wrapping_add(digest);
        }
    }
    coverage.copies.extend(copies.into_values());
}
