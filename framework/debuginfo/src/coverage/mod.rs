//! Location coverage: the part of each variable's scope in which the variable has a location.
//!
//! `entries` reads the scopes and locations of one unit, `measure` aggregates those by source
//! function, and `diff` compares the results of two builds.

mod diff;
mod digest;
mod entries;
mod measure;

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use serde::Serialize;

pub use self::diff::{CoverageChange, CoverageSnapshot};
use crate::dwarf::{DebugFiles, DebugInfo, Problem, Ranges};
use crate::machine::Machine;
use crate::names::demangle_symbol;

/// The size of a scope, and of the part of the scope in which a variable has a location.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CoverageRatio {
    /// The size of the part with a location.
    pub covered: u64,
    /// The size of the scope.
    pub total: u64,
}

impl CoverageRatio {
    /// Returns whether `self` is a smaller fraction than `other`.
    pub fn is_below(self, other: Self) -> bool {
        u128::from(self.covered) * u128::from(other.total)
            < u128::from(other.covered) * u128::from(self.total)
    }
}

impl AddAssign for CoverageRatio {
    fn add_assign(&mut self, other: Self) {
        self.covered = self.covered.saturating_add(other.covered);
        self.total = self.total.saturating_add(other.total);
    }
}

/// The byte counts of `llvm-dwarfdump --statistics`. These include code that a linker discarded
/// and locations that a debugger cannot use, and ignore a cubin's relocations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct ByteTotals {
    /// The size of each variable's scope.
    pub scope_bytes: u64,
    /// The part of `scope_bytes` that has a location or a constant value.
    pub covered_bytes: u64,
    /// The part of `covered_bytes` whose location list entry uses `DW_OP_entry_value`.
    pub entry_value_bytes: u64,
}

impl AddAssign for ByteTotals {
    fn add_assign(&mut self, other: Self) {
        self.scope_bytes = self.scope_bytes.saturating_add(other.scope_bytes);
        self.covered_bytes = self.covered_bytes.saturating_add(other.covered_bytes);
        self.entry_value_bytes = self
            .entry_value_bytes
            .saturating_add(other.entry_value_bytes);
    }
}

/// The coverage of one or more variables, in bytes of code and in source lines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CoverageTotals {
    /// The coverage in bytes.
    pub bytes: CoverageRatio,
    /// The coverage in source lines.
    pub lines: CoverageRatio,
}

impl AddAssign for CoverageTotals {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.lines += other.lines;
    }
}

/// The coverage of the variables of one name, in every copy of a function.
#[derive(Debug, Clone, Default)]
pub struct VariableCoverage {
    bytes: CoverageRatio,
    /// The lines that have an instruction in the variable's scope, in ascending order.
    scope_lines: Vec<u32>,
    /// The subset of `scope_lines` at which the variable has a location.
    covered_lines: Vec<u32>,
}

impl VariableCoverage {
    /// Returns the coverage in bytes and in lines.
    pub fn get_totals(&self) -> CoverageTotals {
        CoverageTotals {
            bytes: self.bytes,
            lines: CoverageRatio {
                covered: self.covered_lines.len() as u64,
                total: self.scope_lines.len() as u64,
            },
        }
    }

    /// Returns the lines in the variable's scope at which the variable has no location.
    pub fn list_uncovered_lines(&self) -> Vec<u32> {
        let mut lines = self.scope_lines.clone();
        lines.retain(|line| self.covered_lines.binary_search(line).is_err());
        lines
    }

    fn add_coverage(&mut self, other: &Self) {
        self.bytes += other.bytes;
        add_lines(&mut self.scope_lines, &other.scope_lines);
        add_lines(&mut self.covered_lines, &other.covered_lines);
    }
}

/// Adds `new_lines` to the sorted set `lines`.
fn add_lines(lines: &mut Vec<u32>, new_lines: &[u32]) {
    if lines != new_lines {
        lines.extend(new_lines);
        lines.sort();
        lines.dedup();
    }
}

/// The identity of a source function, which is equal for the function's copies in all units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId<'d> {
    /// The linkage name, or else the name.
    pub symbol: &'d [u8],
    /// The line of the declaration, or 0.
    pub line: u32,
}

impl FunctionId<'_> {
    /// Returns the demangled name.
    pub fn format_name(&self) -> String {
        demangle_symbol(&String::from_utf8_lossy(self.symbol))
    }
}

/// The coverage of a source function's variables, in all out-of-line and inlined copies.
#[derive(Debug, Clone, Default)]
pub struct FunctionCoverage<'d> {
    /// The parameters and local variables, by name.
    pub variables: BTreeMap<&'d [u8], VariableCoverage>,
}

impl FunctionCoverage<'_> {
    /// Returns the sum over the function's variables.
    pub fn compute_totals(&self) -> CoverageTotals {
        let mut totals = CoverageTotals::default();
        for variable in self.variables.values() {
            totals += variable.get_totals();
        }
        totals
    }
}

/// A digest of the locations of each variable name, including the names in inlined callees.
type LocationDigests<'d> = BTreeMap<&'d [u8], u64>;

/// An out-of-line copy of a function.
#[derive(Debug, Clone)]
struct FunctionCopy<'d> {
    id: FunctionId<'d>,
    code: Ranges,
    location_digests: LocationDigests<'d>,
}

/// The location coverage of an image.
#[derive(Debug, Clone, Default)]
pub struct ImageCoverage<'d> {
    /// The sums over parameters.
    pub parameters: ByteTotals,
    /// The sums over local variables.
    pub locals: ByteTotals,
    /// The sums over the variables of each kernel and the kernel's inlined callees.
    pub kernels: Vec<(FunctionId<'d>, CoverageTotals)>,
    /// The functions that have code.
    pub functions: HashMap<FunctionId<'d>, FunctionCoverage<'d>>,
    /// Empty unless the measurement is for a [`CoverageSnapshot`].
    copies: Vec<FunctionCopy<'d>>,
}

impl ImageCoverage<'_> {
    fn add_coverage(&mut self, other: Self) {
        self.parameters += other.parameters;
        self.locals += other.locals;
        self.kernels.extend(other.kernels);
        self.copies.extend(other.copies);
        for (id, function) in other.functions {
            let variables = &mut self.functions.entry(id).or_default().variables;
            if variables.is_empty() {
                *variables = function.variables;
                continue;
            }
            for (name, variable) in function.variables {
                variables.entry(name).or_default().add_coverage(&variable);
            }
        }
    }
}

impl<'d> DebugInfo<'d> {
    /// Measures the location coverage of every parameter and local variable.
    pub fn measure_coverage(&self) -> Result<ImageCoverage<'d>, Problem> {
        let mut coverage = measure::measure_image(self, false)?;
        if self.main.machine == Machine::Nvidia
            && let Ok(totals) = self.count_unrelocated_bytes()
        {
            (coverage.parameters, coverage.locals) = totals;
        }
        Ok(coverage)
    }

    /// Returns the totals of the parameters and the locals at the stored addresses. `llvm-dwarfdump`
    /// does not apply a cubin's relocations, whose addends differ from the stored addresses.
    fn count_unrelocated_bytes(&self) -> Result<(ByteTotals, ByteTotals), Problem> {
        let files = DebugFiles::load_unrelocated(self.main)?;
        let info = files.parse_units();
        let mut parameters = ByteTotals::default();
        let mut locals = ByteTotals::default();
        for unit in &info.units {
            let entries = entries::read_unit(&info, unit)?;
            parameters += entries.parameters;
            locals += entries.locals;
        }
        Ok((parameters, locals))
    }
}
