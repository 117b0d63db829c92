//! Describes LLDB's AMD plugin to the generic LLDB backend.

use dbgtest_core::arch::Arch;
use dbgtest_core::lane::Wave;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::{AddressSpace, Result};
use dbgtest_core::stop::{Fault, TargetKind, ThreadId};
use dbgtest_core::value::Value;

use super::dispatch::RegisterLayout;
use super::get_address_space_name;
use super::lldb_waves::QUEUE_HOOK;
use crate::backend::FrameId;
use crate::lldb::Lldb;
use crate::lldb::dialect::Dialect;
use crate::vendors::faults;

/// LLDB's plugin for AMD GPUs.
#[derive(Debug)]
pub(crate) struct AmdPlugin;

impl Dialect for AmdPlugin {
    fn vendor(&self) -> &'static str {
        "amd"
    }

    fn matches_triple(&self, triple: &str) -> bool {
        triple.starts_with("amd")
    }

    fn get_unsupported_reason(
        &self,
        capability: Capability,
        arch: &Arch,
        has_lane_api: bool,
    ) -> Option<String> {
        let reason = match capability {
            Capability::Attach => "LLDB's AMD plugin cannot attach to a running program",
            Capability::RegisterWrite(TargetKind::Gpu) => {
                "LLDB's AMD plugin writes a register to the register cache, and not to the wave"
            }
            Capability::Fault(Fault::Misaligned) => "AMD GPUs do not fault on a misaligned access",
            Capability::LaneCoordinates | Capability::WaveList if !has_lane_api => {
                "this LLDB does not report a GPU thread's lane: SBThread.GetLaneID is missing"
            }
            Capability::LaneCoordinates if RegisterLayout::from_arch(arch).is_none() => {
                return Some(format!(
                    "dbgtest cannot compute lane coordinates on {} under LLDB",
                    arch.chip()
                ));
            }
            _ => return None,
        };
        Some(reason.into())
    }

    fn get_space_name(&self, space: AddressSpace) -> Option<&'static str> {
        match space {
            AddressSpace::Global | AddressSpace::Constant => None,
            _ => Some(get_address_space_name(space)),
        }
    }

    fn get_placeholder_thread_name(&self) -> &'static str {
        "Shadow Thread"
    }

    /// A failed assertion is a [`Fault::Trap`], because `assert` executes the same instruction as
    /// `__builtin_trap`.
    fn classify_exception(&self, description: &str) -> Option<Fault> {
        const KEYWORDS: [(&str, Fault); 4] = [
            ("floating-point", Fault::Arithmetic),
            ("divide", Fault::Arithmetic),
            ("memory access violation", Fault::Memory),
            ("trap", Fault::Trap),
        ];
        faults::classify_description(description, &KEYWORDS)
    }

    fn select_lane_element(
        &self,
        lldb: &mut Lldb,
        frame_id: FrameId,
        register: Value,
    ) -> Result<Value> {
        lldb.select_amd_lane_element(frame_id, register)
    }

    fn requires_stopped_host(&self) -> bool {
        true
    }

    fn prepare_launch(&self, lldb: &mut Lldb) -> Result<()> {
        lldb.set_host_hook(QUEUE_HOOK)
    }

    fn locate_wave(
        &self,
        lldb: &mut Lldb,
        arch: &Arch,
        thread: ThreadId,
        lane_indices: &[u32],
    ) -> Result<Option<Wave>> {
        lldb.locate_amd_wave(arch, thread, lane_indices).map(Some)
    }
}
