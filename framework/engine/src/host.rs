//! The interface through which the engine queries the host for tools and devices.

use std::sync::Arc;

use dbgtest_core::arch::Arch;
use dbgtest_core::device::{Device, DeviceKind};
use dbgtest_core::runner::DebuggerFactory;
use dbgtest_core::tool::ToolUnavailableError;
use dbgtest_core::toolchain::Toolchain;

/// The devices that can run a program's kernels.
pub enum DeviceSelection {
    /// The program runs on each listed device.
    Devices(Vec<Arc<dyn Device>>),
    /// The options exclude every device. The value is the skip reason.
    Excluded(String),
    /// The GPU is present and unusable.
    Unusable(ToolUnavailableError),
}

/// The tools and devices of a host. Each tool or device is detected once, on first use.
pub trait HostEnvironment: Sync {
    /// Returns whether the host has `feature`: a platform name, an ISA feature or `lang.NAME`.
    fn has_feature(&self, feature: &str) -> bool;

    /// Returns the toolchain of `language` for `device`, or the native toolchain for `None`.
    fn find_toolchain(
        &self,
        language: &str,
        device: Option<&dyn Device>,
    ) -> Result<Arc<dyn Toolchain>, ToolUnavailableError>;

    /// Returns whether the compiler of `language` for `device` is installed and unusable.
    fn is_toolchain_broken(&self, language: &str, device: Option<&dyn Device>) -> bool;

    /// Returns the architectures of `--gpu-arch`.
    fn get_requested_archs(&self) -> &[Arch];

    /// Returns the architectures that `toolchain` targets if no architecture is requested.
    fn get_default_archs(&self, toolchain: &dyn Toolchain) -> Vec<Arch>;

    /// Selects the devices for kernels in `gpu_languages`. An empty list selects the null device.
    fn select_devices(&self, gpu_languages: &[&str]) -> DeviceSelection;

    /// Returns the non-empty list of debuggers for `device`.
    fn find_debuggers(
        &self,
        device: &DeviceKind,
    ) -> Result<Vec<Arc<dyn DebuggerFactory>>, ToolUnavailableError>;

    /// Returns the name and error of each installed, unusable default debugger for `device`.
    fn list_broken_debuggers(&self, device: &DeviceKind) -> Vec<(String, ToolUnavailableError)>;

    /// Returns the debugger of the reference runs in an audit of the debugger `subject`.
    /// `uses_gpu` is whether the reference's program runs kernels on a GPU.
    fn find_reference_debugger(
        &self,
        subject: &dyn DebuggerFactory,
        uses_gpu: bool,
    ) -> Result<Arc<dyn DebuggerFactory>, ToolUnavailableError>;

    /// Returns the default host compiler of the same language and family as `subject`, if any.
    fn find_reference_toolchain(&self, subject: &dyn Toolchain) -> Option<Arc<dyn Toolchain>>;

    /// Returns the CPU device for kernels in `gpu_languages`, with `wave_size` if known. An empty
    /// list selects the null device.
    fn find_reference_device(
        &self,
        gpu_languages: &[&str],
        wave_size: Option<u32>,
    ) -> Result<Arc<dyn Device>, ToolUnavailableError>;

    /// Returns the percentage of `--min-available`.
    fn get_min_available(&self) -> Option<f64>;

    /// Displays `message` about a case that is still running.
    fn report_progress(&self, message: &str);
}
