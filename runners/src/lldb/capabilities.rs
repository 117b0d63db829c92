//! Decides which operations an installed LLDB supports on a device.

use dbgtest_core::device::DeviceKind;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::FollowMode;
use dbgtest_core::stop::{Fault, TargetKind};

use super::dialect::find_dialect;
use super::installation::Installation;
use crate::session;

pub(super) const FOLLOW_BOTH_UNSUPPORTED: &str = "LLDB follows only one process at a fork";
pub(super) const GPU_CORE_UNSUPPORTED: &str = "LLDB cannot write a GPU core file";
pub(super) const MI_UNSUPPORTED: &str = "LLDB has no MI interpreter";
pub(super) const REGISTER_WATCHPOINT_UNSUPPORTED: &str = "LLDB has no watchpoints on registers";
pub(super) const SPACE_WRITE_UNSUPPORTED: &str = "LLDB writes only to the global memory of a GPU";

impl Installation {
    /// Returns the reason that `capability` is unsupported on `device`, or `None`.
    pub(super) fn get_unsupported_reason(
        &self,
        capability: Capability,
        device: &DeviceKind,
    ) -> Option<String> {
        match capability {
            Capability::Follow(FollowMode::Both) => return Some(FOLLOW_BOTH_UNSUPPORTED.into()),
            Capability::MiCommand => return Some(MI_UNSUPPORTED.into()),
            Capability::RegisterWatchpoint(_) => {
                return Some(REGISTER_WATCHPOINT_UNSUPPORTED.into());
            }
            _ => {}
        }
        let DeviceKind::Gpu(arch) = device else {
            return session::get_unsupported_reason(capability, device);
        };
        let dialect = find_dialect(device);
        let reason = match capability {
            Capability::Gpu | Capability::Fault(_) | Capability::Memory(_)
                if !self.may_have_gpu_plugin() =>
            {
                return Some(format!("LLDB {} has no GPU plugin", self.tool.version));
            }
            Capability::Watchpoint(TargetKind::Gpu) => "LLDB's GPU plugins have no watchpoints",
            Capability::SaveCore => GPU_CORE_UNSUPPORTED,
            Capability::BuiltInVariables => {
                "LLDB's expressions have no built-in variables such as threadIdx"
            }
            Capability::Fault(Fault::Arithmetic) => "GPUs do not fault on arithmetic by default",
            Capability::Follow(FollowMode::Child) => "LLDB's GPU plugins do not follow a fork",
            Capability::MemoryWrite(space)
                if dialect.is_some_and(|dialect| dialect.get_space_name(space).is_some()) =>
            {
                SPACE_WRITE_UNSUPPORTED
            }
            Capability::LaneCoordinates | Capability::TargetArch if dialect.is_none() => {
                return Some(format!(
                    "dbgtest has no support for LLDB's plugin for {}",
                    arch.chip()
                ));
            }
            _ => return dialect?.get_unsupported_reason(capability, arch, self.has_lane_api()),
        };
        Some(reason.into())
    }
}
