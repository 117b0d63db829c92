//! Implements the GDB and LLDB backends, the debug session that is built on the backends, GPU
//! vendor support, and device allocation.

pub mod backend;
pub mod devices;
mod env_overrides;
pub mod gdb;
mod gpu_types;
mod literals;
pub mod lldb;
pub mod named_debugger;
pub mod registry;
pub mod session;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod vendors;
