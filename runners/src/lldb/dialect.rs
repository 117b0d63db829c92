//! Defines the interface through which a vendor describes its GPU plugin to the LLDB backend.

use std::fmt::Debug;
use std::path::Path;

use dbgtest_core::arch::Arch;
use dbgtest_core::device::DeviceKind;
use dbgtest_core::lane::{Coordinates, Wave};
use dbgtest_core::runner::Capability;
use dbgtest_core::session::{AddressSpace, Result};
use dbgtest_core::stop::{Fault, ThreadId};
use dbgtest_core::value::Value;

use super::Lldb;
use crate::backend::FrameId;
use crate::vendors::LLDB_DIALECTS;

/// The position of a GPU thread, as the thread's name states the position.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ThreadCoordinates {
    pub block: Coordinates,
    pub thread: Coordinates,
    pub wave_size: u32,
}

/// A vendor's GPU plugin for LLDB.
pub(crate) trait Dialect: Debug + Sync {
    /// Returns the name of the vendor whose GPUs the plugin supports.
    fn vendor(&self) -> &'static str;

    /// Returns whether a GPU target with `triple` belongs to the plugin.
    fn matches_triple(&self, triple: &str) -> bool;

    /// Returns the reason that `capability` is unsupported on `arch`, or `None`. `has_lane_api` is
    /// whether `SBThread` reports a wave id and a lane index.
    fn get_unsupported_reason(
        &self,
        capability: Capability,
        arch: &Arch,
        has_lane_api: bool,
    ) -> Option<String>;

    /// Returns the plugin's name for `space`, or `None` for the default address space.
    fn get_space_name(&self, space: AddressSpace) -> Option<&'static str>;

    /// Returns the end of the name of the plugin's placeholder thread. A plugin adds a placeholder
    /// because LLDB does not support a process without threads.
    fn get_placeholder_thread_name(&self) -> &'static str;

    /// Returns the fault for the plugin's `description` of an exception.
    fn classify_exception(&self, description: &str) -> Option<Fault>;

    /// Returns the coordinates in the thread `name`, if the plugin puts coordinates in names.
    fn parse_thread_name(&self, _name: &str) -> Option<ThreadCoordinates> {
        None
    }

    /// Returns a symbol of the driver library, if an attach must wait for the GPU target whenever
    /// that library is loaded.
    fn get_driver_symbol(&self) -> Option<&'static str> {
        None
    }

    /// Returns whether `path` is a core file that has GPU code and no host process.
    fn is_gpu_core(&self, _path: &Path) -> bool {
        false
    }

    /// Returns the part of the value `register` that belongs to the lane of `frame_id`.
    fn select_lane_element(
        &self,
        _lldb: &mut Lldb,
        _frame_id: FrameId,
        register: Value,
    ) -> Result<Value> {
        Ok(register)
    }

    /// Returns whether GPU memory is accessible only while the host is stopped.
    fn requires_stopped_host(&self) -> bool {
        false
    }

    /// Sets the plugin's internal breakpoints before a launch.
    fn prepare_launch(&self, _lldb: &mut Lldb) -> Result<()> {
        Ok(())
    }

    /// Computes the coordinates of the lanes at `lane_indices` in the wave of `thread`. Returns
    /// `None` if the plugin reports the coordinates itself.
    fn locate_wave(
        &self,
        _lldb: &mut Lldb,
        _arch: &Arch,
        _thread: ThreadId,
        _lane_indices: &[u32],
    ) -> Result<Option<Wave>> {
        Ok(None)
    }
}

/// Returns the dialect of the plugin for `device`, if `device` is a vendor's GPU.
pub(crate) fn find_dialect(device: &DeviceKind) -> Option<&'static dyn Dialect> {
    let DeviceKind::Gpu(arch) = device else {
        return None;
    };
    LLDB_DIALECTS
        .iter()
        .copied()
        .find(|dialect| arch.vendor() == Some(dialect.vendor()))
}
