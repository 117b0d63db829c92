//! Creates and modifies breakpoints and watchpoints, and reports errors in their conditions.

use dbgtest_core::names::remove_template_arguments;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{BreakpointLocation, TargetId};

use super::Gdb;
use crate::backend::{BackendBreakpointId, FrameId};
use crate::gdb::journal::Operation;
use crate::gdb::mi::quote_argument;
use crate::gdb::values::{classify_error_message, classify_expression_error};

/// A breakpoint that a condition on `$_inferior` restricts to the host or to a device process.
pub(super) struct RestrictedBreakpoint {
    pub target: TargetId,
    /// The condition that the test specified.
    pub condition: Option<String>,
}

impl Gdb {
    pub(super) fn create_breakpoint(
        &mut self,
        target: TargetId,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BackendBreakpointId> {
        let location_options = match location {
            BreakpointLocation::Line(source) => {
                format!(
                    "--source {} --line {}",
                    quote_argument(&source.file),
                    source.line
                )
            }
            BreakpointLocation::Function(name) => format!("--function {}", quote_argument(name)),
        };
        self.inferiors.get_mut(target)?;
        // A GPU is never a second inferior, so a GPU session needs no restriction to `target`.
        let mut restriction = if self.has_gpu { None } else { Some(target) };
        let full_condition = match restriction {
            Some(target) => Some(self.inferiors.restrict_condition(target, condition, false)),
            None => condition.map(String::from),
        };
        // Without a condition of the test, no expression depends on the target's symbols.
        let symbol_target = restriction.filter(|_| condition.is_some());
        let target_option = match symbol_target {
            Some(target) => self.prepare_target_option(target)? + " ",
            None => String::new(),
        };
        let (mut id, is_pending) =
            self.insert_location(&target_option, &location_options, full_condition.as_deref())?;
        if let BreakpointLocation::Function(name) = location
            && name.contains('<')
            && is_pending
            && let template_name = remove_template_arguments(name)
            && template_name != *name
        {
            // GDB matches template arguments only in its canonical form, so break on every
            // instantiation and filter the hits.
            self.discard_breakpoint(id)?;
            let id = self.create_breakpoint(
                target,
                &BreakpointLocation::Function(template_name),
                condition,
            )?;
            self.required_instantiations.insert(id, name.clone());
            return Ok(id);
        }

        if is_pending && !self.has_gpu {
            // GDB disables a pending breakpoint at the next library load if the condition has
            // changed, so the hits are filtered instead of restricted by a condition.
            self.discard_breakpoint(id)?;
            (id, _) = self.insert_location(&target_option, &location_options, condition)?;
            self.filtered_breakpoints.insert(id, target);
            restriction = None;
        } else if !self.has_gpu {
            let condition = condition.map(String::from);
            self.restricted_breakpoints
                .insert(id.0, RestrictedBreakpoint { target, condition });
        }
        self.record(Operation::InsertBreakpoint {
            id,
            location,
            condition,
            symbol_target,
            restriction,
        });
        Ok(id)
    }

    /// Executes `-break-insert`. Returns the breakpoint's id, and whether the breakpoint is pending.
    fn insert_location(
        &mut self,
        target_option: &str,
        location_options: &str,
        condition: Option<&str>,
    ) -> Result<(BackendBreakpointId, bool)> {
        let condition_options = match condition {
            // A kernel's variables are unknown until the GPU code is loaded.
            Some(text) if self.has_gpu => format!("--force-condition -c {}", quote_argument(text)),
            Some(text) => format!("-c {}", quote_argument(text)),
            None => String::new(),
        };
        let response = self
            .execute_mi_command(&format!(
                "-break-insert {target_option}-f {condition_options} {location_options}"
            ))
            .map_err(classify_expression_error)?;
        let breakpoint = response.fields.get("bkpt").cloned().unwrap_or_default();
        self.inferiors.conditions.record_breakpoint(&breakpoint);
        let Some(number) = breakpoint.get_number("number") else {
            let message = format!(
                "gdb created no breakpoint: {}",
                response.combined_output.trim()
            );
            return Err(SessionError::Refused(message));
        };
        Ok((
            BackendBreakpointId(number),
            breakpoint.get_string("pending").is_some(),
        ))
    }

    /// Deletes the breakpoint `id`, which the replay does not contain.
    fn discard_breakpoint(&mut self, id: BackendBreakpointId) -> Result<()> {
        self.inferiors.conditions.remove_breakpoint(id.0);
        self.execute_mi_command(&format!("-break-delete {}", id.0))?;
        Ok(())
    }

    /// Returns whether a hit of the breakpoint `id` in `hit_target` belongs to another target.
    pub(super) fn is_foreign_hit(&self, id: BackendBreakpointId, hit_target: TargetId) -> bool {
        let Some(&target) = self.filtered_breakpoints.get(&id) else {
            return false;
        };
        let involves_device =
            self.inferiors.is_device(target) || self.inferiors.is_device(hit_target);
        involves_device && target != hit_target
    }

    /// Returns the command that sets the condition of the restricted breakpoint `number`.
    ///
    /// GDB resolves the names in a condition in the current inferior, for every location.
    pub(super) fn format_condition_command(&self, number: u32, condition: Option<&str>) -> String {
        let breakpoint = &self.restricted_breakpoints[&number];
        let mut command = "-break-condition".to_owned();
        if breakpoint.condition.is_some()
            && let Some(thread) = self.inferiors.find_first_thread(breakpoint.target)
        {
            command += &format!(" --thread {}", thread.number);
        }
        let argument = condition.map(quote_argument).unwrap_or_default();
        format!("{command} --force {number} {argument}")
    }

    /// Updates the restrictions of the breakpoints, after a change of the set of host inferiors.
    pub(super) fn update_restrictions(&mut self) -> Result<()> {
        let mut commands = Vec::new();
        for (number, breakpoint) in &self.restricted_breakpoints {
            let target = breakpoint.target;
            let condition = breakpoint.condition.as_deref();
            let restricted_condition = self.inferiors.restrict_condition(target, condition, false);
            commands.push(self.format_condition_command(*number, Some(&restricted_condition)));
            let id = BackendBreakpointId(*number);
            self.journal.record(
                &self.inferiors,
                Operation::RestrictBreakpoint {
                    id,
                    target,
                    condition,
                },
            );
        }
        self.connection.execute_batch(&commands)?;
        self.process_notifications();
        Ok(())
    }

    /// Executes the CLI `command`, which watches `expression`. Returns the watchpoint's id, and
    /// whether the watchpoint is a software watchpoint.
    fn execute_watch_command(
        &mut self,
        frame_id: FrameId,
        command: &str,
        expression: &str,
    ) -> Result<(BackendBreakpointId, bool)> {
        self.execute_console_command(frame_id, command)
            .map_err(classify_expression_error)?;
        let watchpoint = self
            .inferiors
            .last_created_breakpoint
            .take()
            .unwrap_or_default();
        let Some(id) = watchpoint.get_number("number").map(BackendBreakpointId) else {
            let message = format!("gdb created no watchpoint for `{expression}`");
            return Err(SessionError::Refused(message));
        };
        Ok((id, watchpoint.get_string("type") == Some("watchpoint")))
    }

    pub(super) fn create_register_watchpoint(
        &mut self,
        frame_id: FrameId,
        name: &str,
    ) -> Result<BackendBreakpointId> {
        let (expression, _) = self.find_register(frame_id, name)?;
        // Without a thread, GDB would compare the values of the register in different threads.
        let thread = self.execute_console_command(frame_id, "output/d $_thread")?;
        let command = format!("watch {expression} thread {}", thread.trim());
        let (id, _) = self.execute_watch_command(frame_id, &command, &expression)?;
        let command = self.create_frame_command(frame_id, &command);
        self.record(Operation::InsertWatchpoint { id, command });
        Ok(id)
    }

    pub(super) fn create_watchpoint(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<BackendBreakpointId> {
        let command = format!("watch -location ({expression})");
        let (id, is_software) = self.execute_watch_command(frame_id, &command, expression)?;
        // GDB evaluates a software watchpoint in every thread. In another thread, a wave's address
        // is unreadable or refers to another wave's memory.
        if frame_id.context.is_selected_lane() && is_software {
            self.execute_mi_command(&format!("-break-delete {}", id.0))?;
            let debugger_name = &self.installation.tool.name;
            return Err(SessionError::Unsupported(format!(
                "{debugger_name} has no hardware watchpoint for `{expression}`, or for any \
                 shared memory"
            )));
        }
        let command = self.create_frame_command(frame_id, &command);
        self.record(Operation::InsertWatchpoint { id, command });
        Ok(id)
    }

    /// Applies `action`, which is `enable`, `disable` or `delete`, to the breakpoint `id`.
    pub(super) fn update_breakpoint(
        &mut self,
        action: &str,
        id: BackendBreakpointId,
    ) -> Result<()> {
        self.execute_mi_command(&format!("-break-{action} {}", id.0))?;
        self.record(Operation::UpdateBreakpoint { id, action });
        Ok(())
    }

    /// Declares that the breakpoint `id` is for kernel code.
    pub(crate) fn mark_gpu_breakpoint(&mut self, id: BackendBreakpointId) {
        self.inferiors.conditions.mark_gpu_breakpoint(id.0);
    }

    /// Disables the location that caused the last stop, if the breakpoint has several locations.
    ///
    /// The location must be in host code. When GPU code is unloaded, GDB transfers the disabled
    /// state to a host location with the same function name.
    pub(crate) fn disable_hit_location(&mut self) -> Result<()> {
        if let Some(breakpoint_number) = self.last_stop.get_number::<u32>("bkptno")
            && let Some(location_number) = self.last_stop.get_number::<u32>("locno")
        {
            self.execute_mi_command(&format!(
                "-break-disable {breakpoint_number}.{location_number}"
            ))?;
            self.record(Operation::DisableHitLocation);
        }
        Ok(())
    }

    /// Fails if GDB has disabled a breakpoint because the condition cannot be parsed.
    pub(super) fn reject_invalid_condition(&mut self) -> Result<()> {
        let Some((number, target_kind, condition)) = self.inferiors.conditions.find_invalid()
        else {
            return Ok(());
        };
        let mut message = format!(
            "the breakpoint condition `{condition}` is invalid in the {target_kind} code at its \
             location"
        );
        // GDB reports the reason only if the condition is set while the code is loaded.
        let command = format!("-break-condition {number} {}", quote_argument(condition));
        let mut is_syntax_error = false;
        if self.inferiors.has_process()
            && let Some(reason) = self.connection.try_execute_command(&command)?.error
        {
            message += &format!(": {reason}");
            is_syntax_error = matches!(
                classify_error_message(reason),
                SessionError::InvalidExpression(_)
            );
        }
        self.inferiors.conditions.remove_breakpoint(number);
        if is_syntax_error {
            return Err(SessionError::InvalidExpression(message));
        }
        Err(SessionError::Refused(message))
    }

    /// Fails if the last stop was caused by a condition that GDB could not evaluate.
    pub(crate) fn check_condition(&mut self) -> Result<()> {
        match self.condition_error.take() {
            Some(message) => Err(SessionError::Refused(message)),
            None => Ok(()),
        }
    }
}
