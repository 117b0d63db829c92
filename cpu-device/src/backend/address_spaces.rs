//! Checks the address space of a memory access, which the debugger cannot do because the device
//! process has one flat address space.

use std::ops::Range;

use dbgtest_core::session::{AddressSpace, Result, SessionError};
use dbgtest_core::stop::TargetId;
use dbgtest_runners::backend::DebuggerBackend;

/// The variable of the type `AddressSpaces` in `native/waves/record.h`, and the variable's numbers
/// of shared memory ranges and of stack ranges.
const SYMBOL: &str = "dbgtest_address_spaces";
const SHARED_RANGE_COUNT: usize = 2;
const STACK_RANGE_COUNT: usize = 64;

/// Reads `count` consecutive address ranges at `address` in `target`.
pub(super) fn read_ranges(
    backend: &mut dyn DebuggerBackend,
    target: TargetId,
    address: u64,
    count: usize,
) -> Result<Vec<Range<u64>>> {
    let bytes = backend.read_memory(target, address, count * 16)?;
    let (words, _) = bytes.as_chunks();
    let (pairs, _) = words.as_chunks();
    Ok(pairs
        .iter()
        .map(|&[start, end]| u64::from_le_bytes(start)..u64::from_le_bytes(end))
        .collect())
}

/// Fails unless `address`, the value of `expression`, belongs to `space` in the device process
/// `target`.
pub(super) fn require_address_space(
    backend: &mut dyn DebuggerBackend,
    target: TargetId,
    (expression, address): (&str, u64),
    space: AddressSpace,
) -> Result<()> {
    let expected = match space {
        AddressSpace::Generic => return Ok(()),
        // Constant memory is a part of global memory.
        AddressSpace::Global | AddressSpace::Constant => "global",
        AddressSpace::Shared => "shared",
        AddressSpace::Private => "private",
    };
    let table_address = backend.get_symbol_address(target, SYMBOL)?;
    let range_count = SHARED_RANGE_COUNT + STACK_RANGE_COUNT;
    let ranges = read_ranges(backend, target, table_address, range_count)?;
    let actual = match ranges.iter().position(|range| range.contains(&address)) {
        Some(..SHARED_RANGE_COUNT) => "shared",
        Some(_) => "private",
        None => "global",
    };
    if actual == expected {
        return Ok(());
    }
    Err(SessionError::InvalidRequest(format!(
        "`{expression}` points into {actual} memory"
    )))
}
