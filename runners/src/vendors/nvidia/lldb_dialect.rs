//! Describes LLDB's NVIDIA plugin to the generic LLDB backend.

use std::path::Path;
use std::sync::LazyLock;

use dbgtest_core::arch::Arch;
use dbgtest_core::lane::Coordinates;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::AddressSpace;
use dbgtest_core::stop::Fault;
use regex::Regex;

use crate::lldb::dialect::{Dialect, ThreadCoordinates};

static COORDINATES_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^blockIdx\(x=(\d+) y=(\d+) z=(\d+)\) threadIdx\(x=(\d+) y=(\d+) z=(\d+)\)")
        .expect("the coordinates pattern is valid")
});

/// LLDB's plugin for NVIDIA GPUs.
#[derive(Debug)]
pub(crate) struct NvidiaPlugin;

impl Dialect for NvidiaPlugin {
    fn vendor(&self) -> &'static str {
        "nvidia"
    }

    fn matches_triple(&self, triple: &str) -> bool {
        triple.starts_with("nv")
    }

    fn get_unsupported_reason(&self, capability: Capability, _: &Arch, _: bool) -> Option<String> {
        match capability {
            Capability::TargetArch => {
                Some("LLDB's triple for this GPU does not name its architecture".into())
            }
            _ => None,
        }
    }

    fn get_placeholder_thread_name(&self) -> &'static str {
        "Invalid thread"
    }

    fn classify_exception(&self, description: &str) -> Option<Fault> {
        super::classify_exception(description)
    }

    fn get_driver_symbol(&self) -> Option<&'static str> {
        Some("cudbgIpcFlag")
    }

    fn is_gpu_core(&self, path: &Path) -> bool {
        super::is_gpu_core(path)
    }

    fn parse_thread_name(&self, name: &str) -> Option<ThreadCoordinates> {
        let captures = COORDINATES_PATTERN.captures(name)?;
        let parse_coordinates = |first_group: usize| {
            Some(Coordinates {
                x: captures[first_group].parse().ok()?,
                y: captures[first_group + 1].parse().ok()?,
                z: captures[first_group + 2].parse().ok()?,
            })
        };
        Some(ThreadCoordinates {
            block: parse_coordinates(1)?,
            thread: parse_coordinates(4)?,
            wave_size: super::WARP_SIZE,
        })
    }

    fn get_space_name(&self, space: AddressSpace) -> Option<&'static str> {
        match space {
            AddressSpace::Global => None,
            AddressSpace::Generic => Some("generic"),
            AddressSpace::Constant => Some("const"),
            AddressSpace::Private => Some("local"),
            AddressSpace::Shared => Some("shared"),
        }
    }
}
