//! Implements [`Session`]: validates each request against the process state, and forwards the
//! request to the debugger backend or the GPU backend.

use std::path::Path;

use dbgtest_core::deadline::Deadline;
use dbgtest_core::lane::{Lane, Wave, WaveId};
use dbgtest_core::names::normalize_type_name;
use dbgtest_core::object_type::ObjectType;
use dbgtest_core::session::{
    AddressSpace, CommandMode, CommandResult, Focus, FollowMode, GpuTarget, ProcessState, Replay,
    Result, Selection, Session, SessionError, Step,
};
use dbgtest_core::stop::{BreakpointId, BreakpointLocation, Frame, Stop, TargetKind};
use dbgtest_core::value::Value;
use dbgtest_core::variable::{TypeCache, Variable, VariableRequest};

use super::stack;
use super::state::DebugSession;
use super::step_plan::StepPlan;
use crate::backend::DebuggerBackend;

impl<D: DebuggerBackend + ?Sized> Session for DebugSession<D> {
    fn set_deadline(&mut self, deadline: Deadline) {
        self.deadline = deadline.clone();
        self.context.backend.set_deadline(deadline);
    }

    fn insert_breakpoint(
        &mut self,
        side: TargetKind,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        let id = self.context.breakpoints.allocate_id();
        self.extend_breakpoint(id, side, location, condition)?;
        Ok(id)
    }

    fn extend_breakpoint(
        &mut self,
        id: BreakpointId,
        side: TargetKind,
        location: &BreakpointLocation,
        condition: Option<&str>,
    ) -> Result<()> {
        let backend = &*self.context.backend;
        let condition =
            condition.map(|condition| self.conditions.add_condition(backend, id, condition));
        let condition = condition.as_deref();
        if side == TargetKind::Gpu {
            return self
                .gpu
                .insert_breakpoint(&mut self.context, id, location, condition);
        }
        let host = self.context.processes.current_id();
        self.context
            .insert_breakpoint(id, host, location, condition)?;
        Ok(())
    }

    fn insert_address_breakpoint(&mut self, address: u64) -> Result<BreakpointId> {
        self.add_address_breakpoint(address)
    }

    fn watch(&mut self, expression: &str) -> Result<BreakpointId> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        let backend_id = self
            .context
            .backend
            .insert_watchpoint(frame_id, expression)?;
        let id = self.register_watchpoint(backend_id);
        self.gpu.handle_watchpoint_inserted(
            &mut self.context,
            (id, backend_id),
            frame_id,
            expression,
        )?;
        Ok(id)
    }

    fn watch_register(&mut self, name: &str) -> Result<BreakpointId> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        let backend_id = self
            .context
            .backend
            .insert_register_watchpoint(frame_id, name)?;
        Ok(self.register_watchpoint(backend_id))
    }

    fn delete(&mut self, id: BreakpointId) -> Result<()> {
        while let Some(backend_id) = self.context.breakpoints.pop_backend_id(id) {
            self.context.backend.delete_breakpoint(backend_id)?;
        }
        self.gpu.handle_breakpoint_deleted(id);
        self.conditions.remove_condition(id);
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        self.has_started = true;
        match self.get_state() {
            ProcessState::NotStarted => self.gpu.launch(&mut self.context, &self.launch_info)?,
            ProcessState::Running => {}
            _ => {
                self.require_stopped()?;
                self.gpu.resume(&mut self.context)?;
            }
        }
        self.set_state(ProcessState::Running);
        Ok(())
    }

    fn wait_for_stop(&mut self) -> Result<Stop> {
        self.require_state(|state| state == ProcessState::Running)?;
        self.wait_for_visible_stop(None)
    }

    fn resume_to_gpu_target(&mut self) -> Result<Stop> {
        self.run_to_gpu_target()
    }

    fn step(&mut self, step: Step) -> Result<Stop> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        let mut step_plan = None;
        if self.selection.side == TargetKind::Host || self.gpu.can_interrupt_lane_steps() {
            step_plan = Some(StepPlan::new(&mut *self.context.backend, frame_id, step)?);
        }
        self.start_step(frame_id, step)?;
        self.set_state(ProcessState::Running);
        self.wait_for_visible_stop(step_plan)
    }

    fn interrupt(&mut self) -> Result<Stop> {
        self.require_state(|state| state == ProcessState::Running)?;
        let outcome = self.gpu.interrupt(&mut self.context)?;
        self.handle_stop(outcome)
    }

    fn attach(&mut self, pid: u32) -> Result<Stop> {
        self.require_state(|state| !state.has_process())?;
        self.prepare_new_process()?;
        let outcome = self.gpu.attach(&mut self.context, pid)?;
        self.handle_stop(outcome)
    }

    fn detach(&mut self) -> Result<()> {
        self.require_live_process()?;
        self.end_all_processes(ProcessState::Detached, |session| {
            session.gpu.detach(&mut session.context)
        })
    }

    fn detach_and_monitor_exit(&mut self) -> Result<()> {
        self.start_exit_monitor()
    }

    fn wait_for_exit(&mut self) -> Result<Stop> {
        let Some(monitor) = self.exit_monitor.take() else {
            return Err(SessionError::InvalidRequest(
                "no detached process has an exit status to wait for".into(),
            ));
        };
        monitor.wait_for_exit(self.context.processes.current_id(), &self.deadline)
    }

    fn kill(&mut self) -> Result<()> {
        self.require_state(ProcessState::has_process)?;
        self.end_all_processes(ProcessState::Exited, |session| {
            session.gpu.kill(&mut session.context)
        })
    }

    fn restart_program(&mut self) -> Result<()> {
        self.reset_processes()
    }

    fn set_follow_mode(&mut self, mode: FollowMode) -> Result<()> {
        if mode != self.follow_mode {
            self.gpu.set_follow_mode(&mut self.context, mode)?;
            self.follow_mode = mode;
        }
        Ok(())
    }

    fn focus_process(&mut self, number: u32) -> Result<()> {
        self.select_host_process(number)
    }

    fn get_stopped_process_number(&self) -> u32 {
        self.stopped_process_number
    }

    fn save_core(&mut self, path: &Path) -> Result<()> {
        self.require_stopped()?;
        self.gpu.save_core(&mut self.context, path)
    }

    fn open_core(&mut self, path: &Path) -> Result<Stop> {
        self.prepare_new_process()?;
        let outcome = self.gpu.open_core(&mut self.context, path)?;
        let stop = self.handle_stop(outcome)?;
        self.set_state(ProcessState::Core(self.selection.side));
        Ok(stop)
    }

    fn get_gpu_target(&mut self) -> Result<Option<GpuTarget>> {
        self.gpu.get_target(&mut self.context)
    }

    fn wave(&mut self) -> Result<Option<Wave>> {
        if !self.has_stopped_wave() {
            return Ok(None);
        }
        self.gpu.get_wave(&mut self.context).map(Some)
    }

    fn count_active_lanes(&mut self) -> Result<usize> {
        if !self.has_stopped_wave() {
            return Ok(0);
        }
        self.gpu.count_active_lanes(&mut self.context)
    }

    fn focused_lane(&mut self) -> Result<Option<Lane>> {
        if !self.has_stopped_wave() || self.selection.side == TargetKind::Host {
            return Ok(None);
        }
        self.gpu.get_focused_lane(&mut self.context).map(Some)
    }

    fn focus(&mut self, focus: Focus) -> Result<()> {
        self.move_focus(focus)
    }

    fn list_stopped_waves(&mut self) -> Result<Vec<WaveId>> {
        self.require_state(ProcessState::is_readable)?;
        self.gpu.list_stopped_waves(&mut self.context)
    }

    fn focus_wave(&mut self, wave: WaveId) -> Result<()> {
        self.select_wave(wave)
    }

    fn focus_lane_index(&mut self, index: u32) -> Result<()> {
        self.require_stopped_wave()?;
        self.gpu.focus_lane_index(&mut self.context, index)?;
        self.set_selection(Selection::new(TargetKind::Gpu));
        Ok(())
    }

    fn get_lane_position(&mut self) -> Result<Option<(WaveId, u32)>> {
        if !self.has_stopped_wave() {
            return Ok(None);
        }
        self.gpu.get_lane_position(&mut self.context).map(Some)
    }

    fn backtrace(&mut self) -> Result<Vec<Frame>> {
        let frame_id = self.get_selected_frame_id()?;
        match self.selection.side {
            TargetKind::Host => stack::get_backtrace(&mut *self.context.backend, frame_id.context),
            TargetKind::Gpu => self.gpu.get_backtrace(&mut self.context),
        }
    }

    fn select_frame(&mut self, index: usize) -> Result<()> {
        let frame_count = self.backtrace()?.len();
        if index >= frame_count {
            return Err(SessionError::InvalidRequest(format!(
                "the stack has no frame {index}: the frame count is {frame_count}"
            )));
        }
        self.set_selection(Selection {
            frame_index: index,
            ..self.selection
        });
        Ok(())
    }

    fn evaluate_expression(&mut self, expression: &str) -> Result<Value> {
        let frame_id = self.get_frame_id_for_read()?;
        let expression = match self.selection.side {
            TargetKind::Gpu => self.gpu.rewrite_lane_expression(expression),
            TargetKind::Host => expression.into(),
        };
        self.context
            .backend
            .evaluate_expression(frame_id, &expression)
    }

    fn read_variables(
        &mut self,
        request: VariableRequest<'_>,
        type_cache: &mut TypeCache,
    ) -> Result<Vec<Variable>> {
        let frame_id = self.get_selected_frame_id()?;
        self.context
            .backend
            .read_variables(frame_id, request, type_cache)
    }

    fn get_symbol_address(&mut self, name: &str) -> Result<u64> {
        let host = self.context.processes.current_id();
        self.context.backend.get_symbol_address(host, name)
    }

    fn write_below_stack_pointer(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_unused_stack(bytes)
    }

    fn get_type_name(&mut self, expression: &str) -> Result<String> {
        let frame_id = self.get_frame_id_for_read()?;
        let type_name = self.context.backend.get_type_name(frame_id, expression)?;
        Ok(normalize_type_name(&type_name))
    }

    fn describe_type(&mut self, expression: &str) -> Result<ObjectType> {
        let frame_id = self.get_frame_id_for_read()?;
        self.context.backend.describe_type(frame_id, expression)
    }

    fn list_enumerators(&mut self, expression: &str) -> Result<Vec<(String, i128)>> {
        let frame_id = self.get_frame_id_for_read()?;
        self.context.backend.list_enumerators(frame_id, expression)
    }

    fn read_register(&mut self, name: &str) -> Result<Value> {
        let frame_id = self.get_frame_id_for_read()?;
        self.context.backend.read_register(frame_id, name)
    }

    fn read_memory(
        &mut self,
        space: Option<AddressSpace>,
        expression: &str,
        length: usize,
    ) -> Result<Vec<u8>> {
        let frame_id = self.get_frame_id_for_read()?;
        let location = self.locate_memory(frame_id, space, expression, length)?;
        self.context
            .backend
            .read_location(frame_id, &location, length)
    }

    fn write_memory(
        &mut self,
        space: Option<AddressSpace>,
        expression: &str,
        bytes: &[u8],
    ) -> Result<()> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        let location = self.locate_memory(frame_id, space, expression, bytes.len())?;
        if bytes.is_empty() {
            return Ok(());
        }
        self.context
            .backend
            .write_location(frame_id, &location, expression, bytes)
    }

    fn assign_value(&mut self, expression: &str, value: &str) -> Result<()> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        self.context
            .backend
            .assign_value(frame_id, expression, value)
    }

    fn set_register(&mut self, name: &str, value: &str) -> Result<()> {
        self.require_stopped()?;
        let frame_id = self.get_selected_frame_id()?;
        self.context.backend.set_register(frame_id, name, value)
    }

    fn send_command(&mut self, command: &str, mode: CommandMode) -> Result<CommandResult> {
        self.execute_raw_command(command, mode)
    }

    fn wait_for_reply(&mut self, is_match: &dyn Fn(&str) -> bool) -> Result<CommandResult> {
        self.wait_for_matching_output(is_match)
    }

    fn get_stop_text(&mut self) -> Result<String> {
        match self.stop_frame_id {
            Some(frame_id) => self.context.backend.get_stop_text(frame_id),
            None => Ok(String::new()),
        }
    }

    fn has_started(&self) -> bool {
        self.has_started
    }

    fn get_stop_count(&self) -> u64 {
        self.stop_count
    }

    fn get_state(&self) -> ProcessState {
        self.context.processes.current().state
    }

    fn get_selection(&self) -> Selection {
        self.selection
    }

    fn create_replay(&self) -> Replay {
        let notes = if self.get_state() == ProcessState::Stopped(TargetKind::Gpu) {
            self.gpu.get_replay_notes()
        } else {
            &[]
        };
        self.context
            .backend
            .create_replay(self.get_selected_frame_id().ok(), notes)
    }

    fn close(self: Box<Self>, passed: bool) -> Result<()> {
        self.context.backend.close(passed)
    }
}
