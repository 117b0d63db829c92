//! Implements [`FrameInspection`] with MI commands.

use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::TargetId;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

use super::Gdb;
use crate::backend::{BackendBreakpointId, FrameId, FrameInspection};
use crate::gdb::variables;

impl FrameInspection for Gdb {
    fn read_variables(
        &mut self,
        frame_id: FrameId,
        request: VariableRequest<'_>,
        type_cache: &mut TypeCache,
    ) -> Result<Vec<Variable>> {
        let options = self.prepare_frame_options(frame_id)?;
        variables::read_variables(&mut self.connection, &options, request, type_cache)
    }

    fn insert_address_breakpoint(
        &mut self,
        target: TargetId,
        address: u64,
    ) -> Result<BackendBreakpointId> {
        let option = self.prepare_target_option(target)?;
        let fields = self.query_fields(&format!("-break-insert {option} *{address:#x}"))?;
        let breakpoint = fields.get("bkpt");
        match breakpoint.and_then(|breakpoint| breakpoint.get_number("number")) {
            Some(number) => Ok(BackendBreakpointId(number)),
            None => Err(SessionError::Refused(format!(
                "gdb created no breakpoint at {address:#x}"
            ))),
        }
    }
}
