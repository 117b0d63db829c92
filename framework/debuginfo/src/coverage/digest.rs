//! Digests a variable's locations, independently of the function's address, of the layout of the
//! debug sections, and of how a list divides a range into entries.

use std::hash::{DefaultHasher, Hash, Hasher};

use gimli::Operation;

use super::entries::{Instance, UnitEntries, VariableEntry};
use crate::dwarf::expression::{DecodedOperation, read_operation};
use crate::dwarf::unit::Unit;
use crate::dwarf::{DebugInfo, Ranges, Reader, Value};

/// Returns the digest of the locations of `variable`, which is in the out-of-line function `root`.
/// The digest of a variable with no location is 0.
pub(super) fn digest_locations<'d>(
    info: &DebugInfo<'d>,
    unit: &Unit<'d>,
    entries: &UnitEntries<'d>,
    root: &Instance<'d>,
    variable: &VariableEntry<'d>,
) -> u64 {
    let code = &entries.scopes[root.scope_index];
    let scope = &entries.scopes[variable.scope_index];
    if let Some(constant) = variable.constant {
        let bytes = match constant {
            Value::Block(bytes) => Some(bytes.slice()),
            _ => None,
        };
        let digest = compute_digest((constant.udata_value(), constant.sdata_value(), bytes));
        return digest_ranges(code, scope).wrapping_mul(digest);
    }
    let frame_base = root.frame_base.and_then(|value| value.exprloc_value());
    let frame_base = frame_base.map(|expression| expression.0);
    let mut sum = 0u64;
    for (range, expression) in &entries.locations[variable.location_indices.clone()] {
        let ranges = match range {
            Some(_) => &Ranges::from_iter(range.clone()).intersection(scope),
            None => scope,
        };
        let digest = digest_expression(info, unit, *expression, frame_base);
        sum = sum.wrapping_add(digest_ranges(code, ranges).wrapping_mul(digest));
    }
    sum
}

fn compute_digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Digests the offsets of `ranges` within `code`. The digests of adjacent ranges add up to the
/// digest of their union.
fn digest_ranges(code: &Ranges, ranges: &Ranges) -> u64 {
    let digest_offset = |address| {
        let preceding_code = Ranges::from_iter(std::iter::once(0..address)).intersection(code);
        compute_digest(preceding_code.count_bytes())
    };
    let mut sum = 0u64;
    for range in ranges.iter() {
        sum = sum
            .wrapping_add(digest_offset(range.end))
            .wrapping_sub(digest_offset(range.start));
    }
    sum
}

/// Digests `expression` without the operands that are addresses or offsets of entries.
fn digest_expression<'d>(
    info: &DebugInfo<'d>,
    unit: &Unit<'d>,
    mut expression: Reader<'d>,
    frame_base: Option<Reader<'d>>,
) -> u64 {
    let mut hasher = DefaultHasher::new();
    loop {
        let start = expression.slice();
        let Ok(operation) = read_operation(&mut expression, unit.raw.encoding(), info.main.machine)
        else {
            start.hash(&mut hasher);
            return hasher.finish();
        };
        let bytes = &start[..start.len() - expression.len()];
        let DecodedOperation::Standard(operation) = operation else {
            bytes.hash(&mut hasher);
            continue;
        };
        match operation {
            Operation::Address { .. } | Operation::AddressIndex { .. } => {
                "address".hash(&mut hasher);
            }
            Operation::ConstantIndex { .. }
            | Operation::Call { .. }
            | Operation::ImplicitPointer { .. }
            | Operation::ParameterRef { .. }
            | Operation::Convert { .. }
            | Operation::Reinterpret { .. } => std::mem::discriminant(&operation).hash(&mut hasher),
            Operation::EntryValue { expression } => {
                ("entry value", expression.first()).hash(&mut hasher);
            }
            Operation::TypedLiteral { value, .. } => value.slice().hash(&mut hasher),
            Operation::Deref { size, space, .. } => (size, space).hash(&mut hasher),
            Operation::RegisterOffset {
                register,
                base_type,
                ..
            } if base_type.0 != 0 => register.hash(&mut hasher),
            Operation::FrameOffset { offset } => {
                (offset, frame_base.map(|base| base.slice())).hash(&mut hasher);
            }
            _ => bytes.hash(&mut hasher),
        }
    }
}
