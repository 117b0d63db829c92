//! Defines the backend requests with which an audit traces a program.

use dbgtest_core::session::Result;
use dbgtest_core::stop::TargetId;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

use super::{BackendBreakpointId, FrameId};

/// The bulk reads and the address breakpoints of a [`super::DebuggerBackend`].
pub trait FrameInspection {
    /// Reads the variables that are visible in `frame_id`, and the named variables of `request`.
    fn read_variables(
        &mut self,
        frame_id: FrameId,
        request: VariableRequest<'_>,
        type_cache: &mut TypeCache,
    ) -> Result<Vec<Variable>>;

    /// Sets a breakpoint at the load address `address` in the stopped `target`.
    fn insert_address_breakpoint(
        &mut self,
        target: TargetId,
        address: u64,
    ) -> Result<BackendBreakpointId>;
}
