//! Vendor-specific GPU support: GDB dialects, GPU backends, faults and address spaces.

pub(crate) mod address_spaces;
pub(crate) mod amd;
pub(crate) mod faults;
pub(crate) mod nvidia;

use dbgtest_core::lane::{Coordinates, Lane};

use crate::{gdb, lldb};

/// The vendors' GDB dialects, in detection order.
pub(crate) const GDB_DIALECTS: &[&dyn gdb::dialect::Dialect] =
    &[&nvidia::cuda_gdb::CudaDialect, &amd::rocgdb::RocmDialect];

/// The vendors' GPU plugins for LLDB. AMD's descriptions of exceptions are the more specific, so
/// that dialect is first.
pub(crate) const LLDB_DIALECTS: &[&dyn lldb::dialect::Dialect] = &[
    &amd::lldb_dialect::AmdPlugin,
    &nvidia::lldb_dialect::NvidiaPlugin,
];

/// Returns the wave and lane index of `thread` in a block whose `blockDim` is `block_size`.
pub(crate) fn locate_lane(
    block: Coordinates,
    thread: Coordinates,
    block_size: Coordinates,
    wave_size: u32,
) -> Option<Lane> {
    let row_index = thread.z.checked_mul(block_size.y)?.checked_add(thread.y)?;
    let flat_index = row_index.checked_mul(block_size.x)?.checked_add(thread.x)?;
    Some(Lane {
        block,
        thread,
        wave: flat_index / wave_size,
        index: flat_index % wave_size,
    })
}
