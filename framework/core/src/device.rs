//! The interface to the devices that run kernels.

use std::ffi::OsString;

use crate::arch::Arch;
use crate::deadline::Deadline;
use crate::features::Features;
use crate::runner::Capability;
use crate::session::SessionError;

/// A substring of the path of every CPU device runtime file: the headers and the generated launch
/// code. Runtime files have no yield points, and a lane's backtrace omits runtime frames.
pub const CPU_DEVICE_PATH_MARKER: &str = "dbgtest-cpu-device";

/// The kinds of device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeviceKind {
    /// No device: a host program, or a GPU program with every device hidden.
    None,
    /// dbgtest's virtual device, which runs kernels in a second process.
    Cpu,
    /// A real or vendor-emulated GPU.
    Gpu(Arch),
}

impl DeviceKind {
    /// Returns the name used in case names and results: `none`, `cpu` or the architecture.
    pub fn name(&self) -> &str {
        match self {
            Self::None => "none",
            Self::Cpu => "cpu",
            Self::Gpu(arch) => arch.chip(),
        }
    }
}

/// The reservation of a device for one case. Dropping the lease releases the device.
pub trait Lease: Send {
    /// Returns the environment variables that make only the leased device visible to the debugger,
    /// debug server and inferior.
    fn get_environment(&self) -> Vec<(OsString, OsString)>;

    /// Removes the device from the pool after a case left the device unresponsive.
    fn disable_device(&mut self) {}

    /// Removes the device from the pool and returns the device's name, unless no other device of
    /// the same kind remains.
    fn disable_unless_last(&mut self) -> Option<String> {
        None
    }
}

/// A device, or a pool of identical devices.
pub trait Device: Send + Sync {
    /// Returns the kind of the device.
    fn kind(&self) -> &DeviceKind;

    /// Returns the device's features, such as `gpu.amd`, `device.cpu`, `wave_size`, the
    /// architecture and the aspects.
    fn get_features(&self) -> Features;

    /// Returns a string that changes whenever a probe of the device could give a different result,
    /// as after a driver update.
    fn get_fingerprint(&self) -> String {
        format!("{:?} {:?}", self.kind(), self.get_features())
    }

    /// Returns the reason why no debugger can provide `capability` on the device, or `None` if the
    /// device supports `capability`.
    fn get_unsupported_reason(&self, _capability: Capability) -> Option<String> {
        None
    }

    /// Returns whether the device can run code for `arch` in a program that has the additional
    /// variables `test_environment`.
    fn can_run(&self, _arch: &Arch, _test_environment: &[(String, String)]) -> bool {
        true
    }

    /// Returns the [environment](Lease::get_environment) that a future lease is likely to have, if
    /// leases are exclusive. A case starts its debugger with that environment before the lease.
    fn predict_environment(&self) -> Option<Vec<(OsString, OsString)>> {
        None
    }

    /// Like [`Device::acquire_lease`], but prefers a device whose lease has `environment`.
    fn acquire_preferred_lease(
        &self,
        _environment: &[(OsString, OsString)],
        deadline: &Deadline,
    ) -> Result<Box<dyn Lease>, SessionError> {
        self.acquire_lease(deadline)
    }

    /// Waits until the device is available or `deadline` expires, and reserves the device.
    fn acquire_lease(&self, deadline: &Deadline) -> Result<Box<dyn Lease>, SessionError>;
}
