//! Implements [`FrameInspection`] with requests to the bridge.

use dbgtest_core::session::Result;
use dbgtest_core::stop::TargetId;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

use super::driver::Lldb;
use super::messages::RawValue;
use super::requests::Request;
use crate::backend::{BackendBreakpointId, FrameId, FrameInspection};

impl FrameInspection for Lldb {
    fn read_variables(
        &mut self,
        frame_id: FrameId,
        request: VariableRequest<'_>,
        _type_cache: &mut TypeCache,
    ) -> Result<Vec<Variable>> {
        let raw_variables: Vec<(String, RawValue)> =
            self.execute_in_frame(frame_id, |scope| Request::Variables {
                scope,
                global_names: request.names,
                max_size: request.max_size,
            })?;
        let mut variables = Vec::new();
        for (name, raw_value) in raw_variables {
            variables.push(Variable {
                name,
                value: raw_value.into(),
            });
        }
        Ok(variables)
    }

    fn insert_address_breakpoint(
        &mut self,
        target: TargetId,
        address: u64,
    ) -> Result<BackendBreakpointId> {
        let number = self.execute_in_process(target, |target| {
            Request::InsertAddressBreakpoint { target, address }
        })?;
        Ok(self.stoppoints.register_breakpoint(target, number))
    }
}
