//! Collects the first argument of each call to the host function that a dialect observes.

use std::collections::BTreeSet;

use dbgtest_core::session::Result;
use dbgtest_core::stop::{BreakpointLocation, ThreadId};

use super::driver::{Lldb, get_innermost_frame_id};
use super::messages::RawValue;
use super::requests::Request;
use crate::backend::{BackendBreakpointId, INITIAL_TARGET};

#[derive(Debug, Default)]
pub(crate) struct HostHook {
    /// The internal host breakpoint on the function.
    pub breakpoint: Option<BackendBreakpointId>,
    pub first_arguments: BTreeSet<u64>,
}

impl Lldb {
    /// Sets the internal breakpoint on `function` once, and discards the arguments of earlier calls.
    pub(crate) fn set_host_hook(&mut self, function: &str) -> Result<()> {
        self.host_hook.first_arguments.clear();
        if self.host_hook.breakpoint.is_none() {
            let location = BreakpointLocation::Function(function.into());
            self.host_hook.breakpoint =
                Some(self.add_breakpoint(Some(INITIAL_TARGET), &location, None)?);
        }
        Ok(())
    }

    /// If `hits` contains the internal breakpoint, removes that breakpoint from `hits` and saves
    /// the first argument register of `thread`.
    pub(crate) fn handle_hook_hit(
        &mut self,
        thread: ThreadId,
        hits: &mut Vec<BackendBreakpointId>,
    ) -> Result<()> {
        let hook_id = self.host_hook.breakpoint;
        let Some(index) = hits.iter().position(|id| Some(*id) == hook_id) else {
            return Ok(());
        };
        hits.remove(index);
        let request = Request::Register {
            scope: get_innermost_frame_id(thread).into(),
            name: "arg1",
        };
        if let RawValue::Int(value) = self.connection.execute_request(&request)? {
            self.host_hook.first_arguments.extend(u64::try_from(value));
        }
        Ok(())
    }
}
