//! Queries for the type, address space and location coverage of variables.

use dbgtest_core::names::matches_function_name;
use gimli::Operation;

use super::functions::get_display_name;
use super::types::{self, Pointer};
use crate::dwarf::entry::Entry;
use crate::dwarf::expression::{self, DecodedOperation};
use crate::dwarf::lists::Location;
use crate::dwarf::unit::Unit;
use crate::dwarf::{DebugInfo, Problem, Ranges, Reader, Value};
use crate::machine::{Machine, amd, nvidia};

/// A vendor-independent GPU address space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressSpace {
    /// Device memory.
    Global,
    /// Per-block memory, which AMD calls local.
    Shared,
    /// Per-lane registers and stack, which NVIDIA calls local.
    Private,
    /// Read-only memory.
    Constant,
    /// The flat address space that maps the other address spaces.
    Generic,
}

/// The extent to which a variable's location covers a set of addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// The variable is not in scope at any of the addresses.
    OutOfScope,
    /// The variable has no location at any of the addresses.
    Uncovered,
    /// The variable has a location at only some of the addresses.
    Partial,
    /// Every address has a location, but some locations omit a piece or need the caller's
    /// registers.
    Incomplete,
    /// Every address in the variable's scope has a complete location.
    Full,
}

/// A variable or parameter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable {
    /// The name, which is qualified for a global.
    pub name: String,
    /// The type in C syntax, if the entry has a type.
    pub type_name: Option<String>,
    /// The pointer type, if the variable is a pointer or reference.
    pub pointer: Option<Pointer>,
    /// The address space of the variable's storage, if known.
    pub space: Option<AddressSpace>,
    /// The addresses at which the variable is in scope.
    pub scope: Ranges,
    /// The addresses at which the variable has a location or a constant value.
    pub located_ranges: Ranges,
    /// The located addresses at which a correct debugger may be unable to read the whole value.
    pub incomplete_ranges: Ranges,
}

impl Variable {
    pub(super) fn from_entry(entry: Entry, name: String, scope: &Ranges) -> Result<Self, Problem> {
        let machine = entry.info.main.machine;
        let mut space = match machine {
            Machine::Amd => entry
                .get_number(amd::AT_MEMORY_SPACE)
                .and_then(amd::decode_memory_space),
            Machine::Nvidia => entry
                .get_number(gimli::DW_AT_address_class)
                .and_then(nvidia::decode_address_class),
            Machine::Host => None,
        };
        let mut located = Vec::new();
        let mut incomplete = Vec::new();
        let size = entry.get_type_entry().and_then(types::compute_size);
        if entry
            .find_inherited_attribute(gimli::DW_AT_const_value)
            .is_some()
        {
            located.extend(scope.iter().cloned());
        } else if let Some((owner, value)) = entry.find_inherited_attribute(gimli::DW_AT_location) {
            let convert_error = |error| owner.create_read_problem("location list", error);
            for location in entry
                .info
                .iter_locations(owner.unit, value)
                .map_err(convert_error)?
            {
                let (range, expression) = location.map_err(convert_error)?;
                let encoding = owner.unit.raw.encoding();
                space = space.or_else(|| infer_address_space(expression, encoding, machine));
                if uses_frame_base(expression, encoding, machine) && !has_frame_base(entry) {
                    continue;
                }
                if is_in_discarded_data(owner.info, owner.unit, expression) {
                    continue;
                }
                let ranges = match range {
                    Some(range) => vec![range],
                    None => scope.iter().cloned().collect(),
                };
                if is_incomplete(iter_operations(expression, encoding, machine), size) {
                    incomplete.extend(ranges.iter().cloned());
                }
                located.extend(ranges);
            }
        }
        let type_name = entry.get_type_entry().map(types::format_type);
        let pointer = entry.get_type_entry().and_then(types::get_pointer);
        let located = located.into_iter().collect();
        let incomplete = incomplete.into_iter().collect();
        Ok(Self {
            name,
            type_name,
            pointer,
            space,
            scope: scope.clone(),
            located_ranges: located,
            incomplete_ranges: incomplete,
        })
    }

    /// Computes the coverage of `code` by the variable's location.
    pub fn compute_coverage(&self, code: &Ranges) -> Coverage {
        let visible_code = code.intersection(&self.scope);
        if visible_code.is_empty() {
            Coverage::OutOfScope
        } else if visible_code
            .iter()
            .all(|range| self.located_ranges.covers(range))
        {
            let is_incomplete = visible_code
                .iter()
                .any(|range| self.incomplete_ranges.overlaps(range));
            if is_incomplete {
                Coverage::Incomplete
            } else {
                Coverage::Full
            }
        } else if visible_code
            .iter()
            .any(|range| self.located_ranges.overlaps(range))
        {
            Coverage::Partial
        } else {
            Coverage::Uncovered
        }
    }
}

impl<'d> DebugInfo<'d> {
    /// Returns the variables defined outside functions that match `name_pattern` through
    /// [`matches_function_name`].
    pub fn find_globals(&self, name_pattern: &str) -> Result<Vec<Variable>, Problem> {
        let mut globals = Vec::new();
        for entry in self.find_entries(&[gimli::DW_TAG_variable])? {
            let is_defined = entry.get_attribute(gimli::DW_AT_declaration).is_none()
                || entry.get_attribute(gimli::DW_AT_const_value).is_some();
            if is_defined && find_enclosing_function(entry).is_none() {
                let name = get_display_name(entry);
                if matches_function_name(name_pattern, &name) {
                    globals.push(Variable::from_entry(entry, name, &self.main.code)?);
                }
            }
        }
        Ok(globals)
    }

    /// Iterates over the non-empty locations of the `DW_AT_location` attribute `value`.
    pub(super) fn iter_locations<'i>(
        &'i self,
        unit: &'i Unit<'d>,
        value: Value<'d>,
    ) -> gimli::Result<impl Iterator<Item = gimli::Result<Location<'d>>> + 'i> {
        let single_location = value
            .exprloc_value()
            .map(|expression| Ok((None, expression.0)));
        let encoding = unit.raw.encoding();
        let machine = self.main.machine;
        Ok(single_location
            .into_iter()
            .chain(self.resolve_location_list(unit, value, || {})?)
            .filter(move |location| match location {
                Ok((range, expression)) => {
                    range.as_ref().is_none_or(|range| !range.is_empty())
                        && describes_location(*expression, encoding, machine)
                }
                Err(_) => true,
            }))
    }
}

fn find_enclosing_function<'i, 'd>(entry: Entry<'i, 'd>) -> Option<Entry<'i, 'd>> {
    std::iter::successors(entry.parent(), |scope| scope.parent())
        .find(|scope| scope.tag() == gimli::DW_TAG_subprogram)
}

/// Returns whether the function that encloses `variable` has `DW_AT_frame_base`, which a debugger
/// needs to locate stack variables.
fn has_frame_base(variable: Entry) -> bool {
    find_enclosing_function(variable).is_some_and(|function| {
        function
            .find_inherited_attribute(gimli::DW_AT_frame_base)
            .is_some()
    })
}

/// Returns whether `expression` has a `DW_OP_fbreg`.
pub(crate) fn uses_frame_base(
    expression: Reader,
    encoding: gimli::Encoding,
    machine: Machine,
) -> bool {
    iter_operations(expression, encoding, machine).any(|operation| {
        matches!(
            operation,
            DecodedOperation::Standard(Operation::FrameOffset { .. })
        )
    })
}

/// Returns whether the linker discarded the storage at `expression` and left the entry in `unit`.
/// Applies only to the host, because 0 is a valid address in some GPU address spaces.
pub(crate) fn is_in_discarded_data<'d>(
    info: &DebugInfo<'d>,
    unit: &Unit<'d>,
    expression: Reader<'d>,
) -> bool {
    let address = match iter_operations(expression, unit.raw.encoding(), info.main.machine).next() {
        Some(DecodedOperation::Standard(Operation::Address { address })) => Some(address),
        Some(DecodedOperation::Standard(Operation::AddressIndex { index })) => {
            info.get_unit_ref(unit).address(index).ok()
        }
        _ => None,
    };
    info.main.machine == Machine::Host
        && info.main.is_linked
        && address.is_some_and(|address| info.is_discarded(address))
}

/// Returns whether a location omits a piece of a `size`-byte value, or depends on the caller's
/// state.
fn is_incomplete<'d>(
    operations: impl Iterator<Item = DecodedOperation<'d>>,
    size: Option<u64>,
) -> bool {
    let mut piece_bits = None;
    let mut is_empty = true;
    for operation in operations {
        match operation {
            DecodedOperation::Standard(
                Operation::EntryValue { .. }
                | Operation::ParameterRef { .. }
                | Operation::ImplicitPointer { .. },
            ) => return true,
            DecodedOperation::Standard(Operation::Piece { .. }) if is_empty => return true,
            DecodedOperation::Standard(Operation::Piece { size_in_bits, .. }) => {
                piece_bits = Some(size_in_bits.saturating_add(piece_bits.unwrap_or(0)));
                is_empty = true;
            }
            _ => is_empty = false,
        }
    }
    match (piece_bits, size) {
        (Some(piece_bits), Some(size)) => piece_bits / 8 < size,
        _ => false,
    }
}

pub(crate) fn iter_operations<'d>(
    mut bytes: Reader<'d>,
    encoding: gimli::Encoding,
    machine: Machine,
) -> impl Iterator<Item = DecodedOperation<'d>> {
    std::iter::from_fn(move || expression::read_operation(&mut bytes, encoding, machine).ok())
}

/// Returns false if `expression` is empty or has only empty pieces, which denotes an optimized-out
/// value.
pub(crate) fn describes_location(
    expression: Reader,
    encoding: gimli::Encoding,
    machine: Machine,
) -> bool {
    iter_operations(expression, encoding, machine).any(|operation| {
        !matches!(
            operation,
            DecodedOperation::Standard(Operation::Nop | Operation::Piece { .. })
                | DecodedOperation::OtherLlvm
        )
    })
}

/// Infers the address space of the location that `expression` describes.
pub(crate) fn infer_address_space(
    expression: Reader,
    encoding: gimli::Encoding,
    machine: Machine,
) -> Option<AddressSpace> {
    let mut last_constant = None;
    let mut implied_space = None;
    for operation in iter_operations(expression, encoding, machine) {
        match operation {
            DecodedOperation::InAddressSpace => return amd::decode_aspace(last_constant?),
            DecodedOperation::Standard(Operation::Deref { space: true, .. })
                if machine == Machine::Amd =>
            {
                return amd::decode_xderef_space(last_constant?);
            }
            DecodedOperation::Standard(Operation::Deref { space: true, .. }) => {
                return nvidia::decode_address_class(last_constant?);
            }
            DecodedOperation::Standard(Operation::UnsignedConstant { value }) => {
                last_constant = Some(value)
            }
            DecodedOperation::Standard(
                Operation::Address { .. } | Operation::AddressIndex { .. },
            ) => implied_space = implied_space.or(Some(AddressSpace::Global)),
            DecodedOperation::Standard(
                Operation::Register { .. }
                | Operation::RegisterOffset { .. }
                | Operation::FrameOffset { .. },
            ) => {
                implied_space = implied_space.or(Some(AddressSpace::Private));
            }
            DecodedOperation::Unknown(_) => return None,
            _ => {}
        }
    }
    implied_space
}
