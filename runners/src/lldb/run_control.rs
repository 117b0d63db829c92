//! Resumes, steps and interrupts targets, and waits for their stops and exits.

use std::time::Duration;

use dbgtest_core::session::{Result, SessionError, Step};
use dbgtest_core::stop::{TargetId, ThreadId};

use super::driver::{Lldb, get_innermost_frame_id};
use super::gpu_control::{INTERRUPT_HELP, INTERRUPT_TIMEOUT};
use super::journal::Operation;
use super::messages::classify_diagnostics;
use super::requests::Request;
use super::run_state::{PendingEvent, ProcessKind, ProcessState};
use crate::backend::{BackendStop, BackendStopReason, DebuggerBackend, FrameId};
use crate::session::get_innermost_frame;

fn create_not_running_error() -> SessionError {
    SessionError::InvalidRequest("the program is not running".into())
}

impl Lldb {
    /// Interrupts `target` if the target is running. The stop is not reported to the session.
    pub(crate) fn ensure_stopped(&mut self, target: TargetId) -> Result<()> {
        self.drain_event_queue()?;
        if !self.run_state.is_running(target) {
            return Ok(());
        }
        self.request_interrupt(target)?;
        let timeout = if self.run_state.is_live_gpu(target) {
            Some(INTERRUPT_TIMEOUT)
        } else {
            None
        };
        if self.wait_until_stopped(target, timeout)? {
            return Ok(());
        }
        let seconds = INTERRUPT_TIMEOUT.as_secs();
        Err(self.connection.record_crash(&format!(
            "the GPU target did not stop within {seconds} s of an interrupt: {INTERRUPT_HELP}"
        )))
    }

    /// Waits until `target` is not running. Returns false if no event arrives for `timeout`.
    pub(crate) fn wait_until_stopped(
        &mut self,
        target: TargetId,
        timeout: Option<Duration>,
    ) -> Result<bool> {
        while self.run_state.is_running(target) {
            let Some(event) = self.connection.wait_for_event(timeout)? else {
                return Ok(false);
            };
            self.handle_event(event)?;
        }
        Ok(true)
    }

    /// Stops `target` for inspection. Fails if `target` has neither a process nor a core file.
    pub(crate) fn require_stopped_process(&mut self, target: TargetId) -> Result<()> {
        self.stop_host_if_required(target)?;
        self.ensure_stopped(target)?;
        if !self.run_state.has_process(target) {
            return Err(create_not_running_error());
        }
        Ok(())
    }

    /// Handles the queued events, and returns the GPU target if a plugin has created that target.
    pub(crate) fn find_gpu_target(&mut self) -> Result<Option<TargetId>> {
        self.drain_event_queue()?;
        Ok(self.run_state.get_gpu_target())
    }

    pub(crate) fn request_interrupt(&mut self, target: TargetId) -> Result<()> {
        let Some(process) = self.run_state.processes.get_mut(&target.0) else {
            return Ok(());
        };
        process.is_stop_requested = true;
        let request = match process.kind {
            // LLDB's interrupt waits 100 ms for a second reply, and is lost while LLDB evaluates a
            // breakpoint condition.
            ProcessKind::Native => Request::Signal {
                target: target.0,
                name: "SIGSTOP",
            },
            _ => Request::Interrupt { target: target.0 },
        };
        self.connection.send_request(&request)
    }

    pub(crate) fn start_step(&mut self, frame_id: FrameId, step: Step) -> Result<()> {
        let target = frame_id.get_target();
        self.require_stopped_process(target)?;
        self.prepare_to_resume()?;
        // Another thread's pending stop ends the step before the step starts.
        if !self.run_state.has_pending_stop(target) {
            self.request_step(frame_id, step, false)?;
        }
        self.resume_targets()
    }

    /// Steps the thread of `frame_id`. If `is_exclusive`, the target's other threads stay stopped.
    pub(crate) fn request_step(
        &mut self,
        frame_id: FrameId,
        step: Step,
        is_exclusive: bool,
    ) -> Result<()> {
        let kind = match step {
            Step::Over => "over",
            Step::Into => "into",
            Step::Out => "out",
            Step::Instruction => "instruction",
        };
        let request = Request::Step {
            scope: frame_id.into(),
            kind,
            is_solo: is_exclusive,
        };
        self.connection.execute_request::<()>(&request)?;
        self.run_state
            .set_state(frame_id.get_target(), ProcessState::Running);
        self.run_state.stepping_thread = frame_id.context.as_thread();
        self.record(Operation::Step {
            frame_id,
            step,
            is_exclusive,
        });
        Ok(())
    }

    /// Discards the thread plan of an unfinished step, which LLDB would otherwise complete later.
    pub(crate) fn discard_step(&mut self) -> Result<()> {
        let Some(thread) = self.run_state.stepping_thread else {
            return Ok(());
        };
        self.ensure_stopped(thread.target)?;
        self.stop_host_if_required(thread.target)?;
        self.run_state.stepping_thread = None;
        self.run_state.pending_events.retain(|event| {
            !matches!(
                event,
                PendingEvent::Stop(_, BackendStopReason::Stepped { .. })
            )
        });
        let frame_id = get_innermost_frame_id(thread);
        self.connection.send_request(&Request::Command {
            text: "thread plan discard 1",
            target: thread.target.0,
            scope: frame_id.into(),
        })?;
        self.record(Operation::DiscardStep(frame_id));
        Ok(())
    }

    /// Discards an unfinished step, and marks every stopped target as awaiting a resume.
    pub(crate) fn prepare_to_resume(&mut self) -> Result<()> {
        self.drain_event_queue()?;
        self.discard_step()?;
        let targets = self.run_state.get_runnable_targets();
        if targets.is_empty() && self.run_state.pending_events.is_empty() {
            return Err(create_not_running_error());
        }
        for target in targets {
            if self.run_state.get_state(target) == Some(ProcessState::Stopped) {
                self.run_state
                    .set_state(target, ProcessState::AwaitingResume);
            }
        }
        Ok(())
    }

    /// Resumes each target that is awaiting a resume and has no pending stop.
    pub(crate) fn resume_targets(&mut self) -> Result<()> {
        for target in self.run_state.get_runnable_targets() {
            if !self.run_state.is_awaiting_resume(target) || self.run_state.has_pending_stop(target)
            {
                continue;
            }
            if self.run_state.is_live_gpu(target) {
                self.resume_gpu(target)?;
            } else if !self.must_keep_host_stopped() {
                self.resume_target(target)?;
            }
        }
        Ok(())
    }

    pub(crate) fn resume_target(&mut self, target: TargetId) -> Result<()> {
        match self
            .connection
            .execute_request(&Request::Resume { target: target.0 })
        {
            // A plugin may resume the host and the GPU together.
            Err(SessionError::Refused(message))
                if message.contains("running") && self.run_state.get_gpu_target().is_some() => {}
            result => result?,
        }
        self.run_state.set_state(target, ProcessState::Running);
        self.record(Operation::Resume(target));
        Ok(())
    }

    pub(crate) fn wait_for_next_stop(&mut self) -> Result<BackendStop> {
        loop {
            self.wait_for_pending_event(None)?;
            if let Some(event) = self.run_state.pending_events.pop_front() {
                return self.report_pending_event(event);
            }
        }
    }

    /// Resumes only `target`, until `target` has a pending stop or exit.
    pub(crate) fn wait_for_target_stop(&mut self, target: TargetId) -> Result<BackendStop> {
        loop {
            self.drain_event_queue()?;
            let events = &mut self.run_state.pending_events;
            let index = events.iter().position(|event| match event {
                PendingEvent::Exit(exit) => exit.get_process_id() == target,
                _ => event.get_stopped_target() == Some(target),
            });
            if let Some(event) = index.and_then(|index| events.remove(index)) {
                return self.report_pending_event(event);
            }
            if !self.run_state.is_running(target) {
                self.resume_target(target)?;
            }
            self.wait_until_stopped(target, None)?;
        }
    }

    /// Runs the targets until a stop or exit is pending. Returns false if no event arrives for
    /// `timeout`.
    pub(crate) fn wait_for_pending_event(&mut self, timeout: Option<Duration>) -> Result<bool> {
        loop {
            self.drain_event_queue()?;
            if self.run_state.pending_events.is_empty() {
                self.resume_targets()?;
            }
            if !self.run_state.pending_events.is_empty() {
                return Ok(true);
            }
            if self.run_state.iter_running().next().is_none() {
                return Err(create_not_running_error());
            }
            let Some(event) = self.connection.wait_for_event(timeout)? else {
                return Ok(false);
            };
            self.handle_event(event)?;
        }
    }

    fn report_pending_event(&mut self, event: PendingEvent) -> Result<BackendStop> {
        self.end_background_command();
        if let Some(target) = event.get_stopped_target() {
            self.run_state.set_state(target, ProcessState::Stopped);
            self.run_state.last_stopped_target = Some(target);
        }
        match event {
            PendingEvent::Exit(exit) => Ok(exit),
            PendingEvent::ConditionError(_, message) => match classify_diagnostics(&message) {
                SessionError::InvalidExpression(_) => Err(SessionError::InvalidExpression(message)),
                _ => Err(SessionError::Refused(message)),
            },
            PendingEvent::Stop(thread, reason) => {
                if matches!(reason, BackendStopReason::Stepped { .. }) {
                    self.run_state.stepping_thread = None;
                }
                self.create_stop(thread, reason)
            }
        }
    }

    /// Returns a stop with `reason` in the innermost frame of `thread`.
    pub(crate) fn create_stop(
        &mut self,
        thread: ThreadId,
        reason: BackendStopReason,
    ) -> Result<BackendStop> {
        let frame = get_innermost_frame(self, thread.into())?;
        Ok(BackendStop::on_host(thread, reason, frame))
    }

    /// Stops every target. Queues an interrupt for a main thread unless another event is pending.
    pub(crate) fn interrupt_targets(&mut self) -> Result<()> {
        for target in self.run_state.get_runnable_targets() {
            self.ensure_stopped(target)?;
        }
        if !self.run_state.pending_events.is_empty() {
            return Ok(());
        }
        let targets = self.run_state.get_runnable_targets();
        if let Some(target) = targets
            .into_iter()
            .rfind(|&target| self.run_state.is_awaiting_resume(target))
            && let Some(main_thread) = self.list_threads(target)?.first()
        {
            self.run_state.queue_event(PendingEvent::Stop(
                main_thread.id,
                BackendStopReason::Interrupted,
            ));
        }
        Ok(())
    }
}
