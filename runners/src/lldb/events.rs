//! Applies the bridge's events to the run state, and queues the stops that the session must see.

use dbgtest_core::device::DeviceKind;
use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{TargetId, ThreadId};
use dbgtest_core::value::Value;
use nix::sys::signal::Signal;

use super::breakpoints::StoppointKind;
use super::driver::Lldb;
use super::journal::Operation;
use super::lanes::is_placeholder_thread;
use super::messages::{Event, ProcessStop, StopReason, TargetInfo, ThreadStop};
use super::requests::Request;
use super::run_state::{PendingEvent, ProcessKind, ProcessState};
use crate::backend::{BackendStop, BackendStopReason, FollowedChild, INITIAL_TARGET};
use crate::session::get_main_thread;

impl Lldb {
    /// Handles the events that arrived while the connection waited for a response.
    pub(crate) fn drain_event_queue(&mut self) -> Result<()> {
        while let Some(event) = self.connection.pop_queued_event() {
            self.handle_event(event)?;
        }
        Ok(())
    }

    pub(crate) fn handle_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Stopped(stop) => self.handle_stop(stop)?,
            Event::Exited {
                target,
                status,
                description,
            } => {
                self.handle_exit(TargetId(target), status, description.as_deref())?;
            }
            Event::Created(info) => self.handle_new_target(&info)?,
            Event::Restarted(target) => {
                if let Some(process) = self.run_state.processes.get(&target)
                    && process.is_stop_requested
                    && process.kind == ProcessKind::GpuPlugin
                {
                    self.request_interrupt(TargetId(target))?;
                }
            }
            Event::Resumed(target) => self
                .run_state
                .set_state(TargetId(target), ProcessState::Running),
            Event::Forked(target) => self.new_children.push(FollowedChild {
                target: TargetId(target),
                replaces_parent: true,
            }),
            Event::ServerExited(_) => {}
        }
        Ok(())
    }

    fn handle_new_target(&mut self, info: &TargetInfo) -> Result<()> {
        let target = TargetId(info.target);
        if self.device == DeviceKind::Cpu {
            self.run_state.add_process(
                target,
                ProcessKind::Native,
                ProcessState::Stopped,
                info.stop_id,
            );
            self.record(Operation::CpuDeviceTargetCreated(target));
            return Ok(());
        }

        if self.run_state.get_kind(INITIAL_TARGET) == Some(ProcessKind::Core) {
            self.run_state.add_process(
                target,
                ProcessKind::GpuCore,
                ProcessState::Stopped,
                info.stop_id,
            );
            self.record(Operation::GpuTargetCreated {
                target,
                is_stopped: true,
            });
            return Ok(());
        }
        self.record(Operation::GpuTargetCreated {
            target,
            is_stopped: info.is_stopped,
        });
        let kind = ProcessKind::GpuPlugin;
        if info.is_stopped {
            self.run_state
                .add_process(target, kind, ProcessState::AwaitingResume, info.stop_id);
            // LLDB reports the target before loading the target's code, and the target must stay
            // stopped during the load. The load is complete at the host's next stop.
            self.ensure_stopped(INITIAL_TARGET)?;
        } else {
            self.run_state
                .add_process(target, kind, ProcessState::Running, 0);
        }
        self.move_dummy_breakpoints(target)?;
        if self.is_awaiting_gpu_target {
            let thread = get_main_thread(self, INITIAL_TARGET)?;
            self.run_state
                .queue_event(PendingEvent::Stop(thread, BackendStopReason::Interrupted));
        }
        Ok(())
    }

    fn handle_stop(&mut self, stop: ProcessStop) -> Result<()> {
        let target = TargetId(stop.target);
        let has_gpu_target = self.run_state.get_gpu_target().is_some();
        let Some(process) = self.run_state.processes.get_mut(&stop.target) else {
            return Ok(());
        };
        if process.state != ProcessState::Running || stop.stop_id <= process.stop_id {
            return Ok(());
        }
        let was_requested = std::mem::take(&mut process.is_stop_requested);
        let kind = process.kind;
        process.state = ProcessState::AwaitingResume;
        process.stop_id = stop.stop_id;

        // A plugin also sends SIGSTOP, to stop the host and the GPU together.
        let is_internal_signal = |thread_stop: &ThreadStop| {
            (was_requested || has_gpu_target) && thread_stop.signal.as_deref() == Some("SIGSTOP")
        };
        let mut thread_stops = stop.threads;
        if was_requested
            && kind == ProcessKind::Native
            && !thread_stops.iter().any(is_internal_signal)
        {
            // The process stopped for another reason first. SIGCONT cancels the pending SIGSTOP.
            self.connection.send_request(&Request::Signal {
                target: target.0,
                name: "SIGCONT",
            })?;
        }
        if target == INITIAL_TARGET {
            self.check_gpu_connection()?;
        }
        let queue_length = self.run_state.pending_events.len();
        thread_stops.retain(|stop| {
            !is_internal_signal(stop) && !is_placeholder_thread(stop.name.as_deref())
        });
        if let Some(message) = stop
            .diagnostics
            .iter()
            .find(|text| text.contains("error evaluating condition"))
            && !self.is_error_in_other_scope(target, &thread_stops, message)?
        {
            self.run_state.queue_event(PendingEvent::ConditionError(
                target,
                message.trim_end().to_owned(),
            ));
            thread_stops.clear();
        }
        if kind == ProcessKind::GpuPlugin {
            // The GPU's stop must be recorded before `queue_gpu_stops` interrupts the host.
            self.record_stop(target, kind, was_requested);
            return self.queue_gpu_stops(target, thread_stops);
        }
        for thread_stop in thread_stops {
            self.queue_stop(target, thread_stop)?;
        }
        let has_new_event = self.run_state.pending_events.len() != queue_length;
        self.record_stop(target, kind, was_requested && !has_new_event);
        Ok(())
    }

    fn record_stop(&mut self, target: TargetId, kind: ProcessKind, was_requested: bool) {
        if was_requested {
            self.record(Operation::Interrupted(target, kind));
        } else {
            self.record(Operation::Stopped(target));
        }
    }

    /// Queues `stop`, unless the stop is internal or the breakpoint's condition is false.
    pub(crate) fn queue_stop(&mut self, target: TargetId, stop: ThreadStop) -> Result<()> {
        let thread = ThreadId {
            target,
            number: stop.thread,
        };
        match self.resolve_stop_reason(thread, stop) {
            Ok(Some(reason)) => self
                .run_state
                .queue_event(PendingEvent::Stop(thread, reason)),
            Ok(None) => {}
            Err(SessionError::Refused(message)) => {
                self.run_state
                    .queue_event(PendingEvent::ConditionError(target, message));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns the reason to report for `stop`, or `None` for an internal stop of LLDB or a plugin.
    fn resolve_stop_reason(
        &mut self,
        thread: ThreadId,
        stop: ThreadStop,
    ) -> Result<Option<BackendStopReason>> {
        match stop.reason {
            StopReason::Breakpoint => {
                self.resolve_hit(thread, StoppointKind::Breakpoint, &stop.data)
            }
            StopReason::Watchpoint => {
                self.resolve_hit(thread, StoppointKind::Watchpoint, &stop.data)
            }
            StopReason::Stepped | StopReason::Trace
                if self.run_state.stepping_thread == Some(thread) =>
            {
                // If a step ends at a breakpoint, LLDB 21 and later report the hit at the next
                // resume.
                let hit_ids =
                    self.find_hits(thread, StoppointKind::Breakpoint, &stop.data, false)?;
                if hit_ids
                    .iter()
                    .any(|id| Some(*id) != self.host_hook.breakpoint)
                {
                    return Ok(None);
                }
                Ok(Some(BackendStopReason::Stepped {
                    return_value: stop.return_value.map(Value::from),
                }))
            }
            StopReason::Signal | StopReason::Exception => Ok(stop.into_signal()),
            StopReason::Stepped | StopReason::Trace | StopReason::Other => Ok(None),
        }
    }

    /// Returns the hit of the stoppoints `numbers`, or `None` if no stoppoint must stop `thread`.
    fn resolve_hit(
        &mut self,
        thread: ThreadId,
        kind: StoppointKind,
        numbers: &[u64],
    ) -> Result<Option<BackendStopReason>> {
        let target = thread.target;
        if self.raw_command_state.is_some()
            && self.run_state.get_kind(target) == Some(ProcessKind::Native)
        {
            self.stoppoints
                .register_raw_stoppoints(target, kind, numbers);
        }
        let is_condition_checked = !self.requires_stopped_host(target);
        let mut hit_ids = self.find_hits(thread, kind, numbers, is_condition_checked)?;
        self.handle_hook_hit(thread, &mut hit_ids)?;
        if hit_ids.is_empty() {
            return Ok(None);
        }
        Ok(Some(BackendStopReason::BreakpointHit(hit_ids)))
    }

    fn handle_exit(
        &mut self,
        target: TargetId,
        status: i32,
        description: Option<&str>,
    ) -> Result<()> {
        // A GPU's exit is not reported, because the host's exit has the program's status.
        if self.run_state.is_live_gpu(target) {
            self.run_state.remove_process(target);
            self.run_state.gpu.is_disconnected = status < 0;
            if !self.run_state.is_running(INITIAL_TARGET) {
                self.check_gpu_connection()?;
            }
        }
        if self.run_state.get_kind(target) != Some(ProcessKind::Native) {
            return Ok(());
        }
        if status < 0 {
            let reason = description.unwrap_or("no reason given");
            return Err(self.connection.record_crash(&format!(
                "LLDB lost the connection to lldb-server ({reason})"
            )));
        }
        let exit = match self.get_fatal_signal(target, status)? {
            Some(signal) => BackendStop::Killed(target, signal),
            None => BackendStop::Exited(target, status),
        };
        self.run_state.remove_process(target);
        self.run_state.queue_event(PendingEvent::Exit(exit));
        self.record(Operation::Stopped(target));
        Ok(())
    }

    /// Returns the name of the signal that killed `target`, or `None` after a normal exit.
    ///
    /// LLDB reports a fatal signal's number as `status`. Only the server's last packet
    /// distinguishes the signal from an exit status.
    fn get_fatal_signal(&mut self, target: TargetId, status: i32) -> Result<Option<String>> {
        if !(1..=nix::libc::SIGRTMAX()).contains(&status) {
            return Ok(None);
        }
        let packet: String = self
            .connection
            .execute_request(&Request::LastPacket { target: target.0 })?;
        if !packet.starts_with("$X") {
            return Ok(None);
        }
        match Signal::try_from(status) {
            Ok(signal) => Ok(Some(signal.to_string())),
            Err(_) => Ok(Some(format!("SIG{status}"))),
        }
    }
}
