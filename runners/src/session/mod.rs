//! Implements [`Session`] on top of any [`DebuggerBackend`].
//!
//! The session owns the process state, the focus and the selected frame. A [`GpuBackend`]
//! supplies the GPU support, which depends on the debugger and the vendor.

mod conditions;
mod context;
mod debug_session;
mod exit_monitor;
mod focus;
mod gpu_backend;
mod host_only;
mod inspection;
mod memory;
mod processes;
mod raw_commands;
mod run_control;
mod stack;
mod state;
mod step_plan;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::runner::{Capability, LaunchConfig};
use dbgtest_core::session::{Result, Session, SessionError};
use dbgtest_core::stop::{Fault, TargetKind};

pub use self::context::{BreakpointTable, ProcessTable, SessionContext};
pub use self::gpu_backend::{
    GpuBackend, GpuRunControl, MemoryRequest, WaitOutcome, create_inactive_index_error,
    create_inactive_lane_error, create_unknown_wave_error,
};
pub use self::stack::{get_innermost_frame, get_main_thread};
use crate::backend::DebuggerBackend;

/// The host variable that contains the process id of the CPU device, or 0.
pub const DEVICE_PID_SYMBOL: &str = "dbgtest_device_pid";
/// The function that the host calls after setting [`DEVICE_PID_SYMBOL`].
pub const DEVICE_READY_SYMBOL: &str = "dbgtest_device_ready";

/// Creates the [`GpuBackend`] of the CPU device for one session.
pub type CpuBackendFactory = fn() -> Box<dyn GpuBackend<dyn DebuggerBackend>>;

/// Opens a session in a debugger without GPU support. Such a debugger can debug the CPU device,
/// which requires `cpu_backend_factory`.
pub fn open_session(
    backend: Box<dyn DebuggerBackend>,
    cpu_backend_factory: Option<CpuBackendFactory>,
    launch: &LaunchConfig,
) -> Result<Box<dyn Session>> {
    let gpu = match launch.device {
        DeviceKind::Cpu => {
            let Some(create_backend) = cpu_backend_factory else {
                return Err(SessionError::InvalidRequest(
                    "the CPU device has no backend: call `DebuggerRegistry::with_cpu_backend`"
                        .into(),
                ));
            };
            create_backend()
        }
        DeviceKind::None | DeviceKind::Gpu(_) => Box::new(host_only::HostOnly),
    };
    Ok(open_gpu_session(backend, gpu, launch))
}

/// Opens a session that controls the GPU through `gpu`.
pub fn open_gpu_session<D: DebuggerBackend + ?Sized + 'static>(
    backend: Box<D>,
    gpu: Box<dyn GpuBackend<D>>,
    launch: &LaunchConfig,
) -> Box<dyn Session> {
    Box::new(state::DebugSession::new(backend, gpu, launch))
}

/// Returns the reason that `device` does not support `capability` under any debugger, or `None`.
pub fn get_unsupported_reason(capability: Capability, device: &DeviceKind) -> Option<String> {
    match (capability, device) {
        (Capability::Gpu, DeviceKind::None) => {
            Some("the test requires a GPU, but the case has no device".into())
        }
        (Capability::Fault(Fault::Misaligned), DeviceKind::Cpu) => {
            Some("the CPU device does not fault on a misaligned access".into())
        }
        (Capability::RegisterWatchpoint(TargetKind::Gpu), DeviceKind::Cpu) => {
            Some("the CPU device has no watchpoints on the registers of a lane".into())
        }
        _ => None,
    }
}
