//! Implements the session operations with which an audit prepares a stopped program.

use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::BreakpointId;
use dbgtest_core::value::Value;

use super::state::DebugSession;
use crate::backend::{DebuggerBackend, MemoryLocation};

impl<D: DebuggerBackend + ?Sized> DebugSession<D> {
    /// Sets a breakpoint at `address` in the target of the focused thread or lane.
    pub(super) fn add_address_breakpoint(&mut self, address: u64) -> Result<BreakpointId> {
        self.require_stopped()?;
        let target = self.get_selected_frame_id()?.get_target();
        let backend = &mut self.context.backend;
        let backend_id = backend.insert_address_breakpoint(target, address)?;
        let id = self.context.breakpoints.allocate_id();
        self.context.breakpoints.insert(backend_id, id);
        Ok(id)
    }

    /// Writes `bytes` so that the last byte is immediately below the stack pointer.
    pub(super) fn write_unused_stack(&mut self, bytes: &[u8]) -> Result<()> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        let stack_pointer = match self.context.backend.read_register(frame_id, "sp")? {
            Value::Int(number) => number as u64,
            Value::Pointer { address, .. } => address,
            value => {
                return Err(SessionError::InvalidRequest(format!(
                    "the stack pointer is {value}"
                )));
            }
        };
        let address = stack_pointer.wrapping_sub(bytes.len() as u64);
        let location = MemoryLocation::new(frame_id.get_target(), address);
        self.context
            .backend
            .write_location(frame_id, &location, &format!("{address:#x}"), bytes)
    }
}
