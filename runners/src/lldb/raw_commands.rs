//! Executes a test's raw LLDB commands. LLDB sends no events for a synchronous command, so the
//! bridge compares the state of each target before and after the command.

use dbgtest_core::session::Result;
use dbgtest_core::stop::{TargetId, ThreadId};
use serde::Deserialize;

use super::driver::Lldb;
use super::journal::Operation;
use super::messages::{Event, ProcessStop, TargetInfo};
use super::requests::{Request, Scope};
use super::run_state::{PendingEvent, ProcessKind, ProcessState};
use crate::backend::{
    BackendStopReason, DebuggerBackend, FrameId, INITIAL_TARGET, RawCommandResult,
};

/// Restores LLDB's default settings for raw commands, except that arrays and strings are not
/// truncated. The bridge's other requests do not depend on these settings.
const RAW_COMMAND_SETTINGS: &[&str] = &[
    "settings clear target.auto-apply-fixits",
    "settings clear target.prefer-dynamic-value",
    "settings clear target.enable-synthetic-value",
    "settings set target.max-children-count 1048576",
    "settings set target.max-string-summary-length 1048576",
];

/// The state of LLDB after the most recent raw command.
#[derive(Debug)]
pub(crate) struct RawCommandState {
    /// `None` if a raw command created the selected target.
    selected_frame: Option<FrameId>,
    /// The target that a background command resumed.
    background_target: Option<TargetId>,
}

#[derive(Deserialize)]
struct CommandResponse {
    succeeded: bool,
    text: String,
    /// The targets whose process has started, stopped again or exited.
    changed_targets: Vec<u32>,
    selection: Option<Selection>,
    /// Whether a background command left the selected target running.
    has_resumed: bool,
}

#[derive(Deserialize)]
struct Selection {
    target: u32,
    thread: Option<u64>,
    #[serde(default)]
    frame: usize,
}

impl From<Selection> for FrameId {
    fn from(selection: Selection) -> Self {
        let target = TargetId(selection.target);
        match selection.thread {
            Some(number) => Self::new(ThreadId { target, number }, selection.frame),
            None => Self::without_process(target),
        }
    }
}

impl Lldb {
    /// Executes `command` in `frame_id`, or in the frame that the previous raw command selected.
    pub(crate) fn execute_raw_command(
        &mut self,
        frame_id: Option<FrameId>,
        command: &str,
        is_background: bool,
    ) -> Result<RawCommandResult> {
        let previous_frame = if let Some(state) = &self.raw_command_state {
            state.selected_frame
        } else {
            self.record(Operation::BeginRawCommands);
            self.connection
                .execute_request::<()>(&Request::ConfigurePrompt {
                    commands: RAW_COMMAND_SETTINGS,
                })?;
            Some(FrameId::without_process(INITIAL_TARGET))
        };
        let command_frame = frame_id.or(previous_frame);
        let target = command_frame.map(|frame| frame.get_target());
        let mut background_target = self.get_background_target();
        if let Some(target) = target
            && background_target.is_none()
        {
            self.ensure_stopped(target)?;
            self.stop_host_if_required(target)?;
            self.resume_other_processes(target)?;
        }
        let response: CommandResponse = self.connection.execute_request(&Request::RawCommand {
            text: command,
            target: target.map(|target| target.0),
            scope: frame_id.map(Scope::from),
            is_background: is_background || background_target.is_some(),
        })?;
        let selected_frame = response.selection.map(FrameId::from);
        if response.has_resumed
            && let Some(target) = target
        {
            if self.run_state.has_process(target) {
                self.run_state.set_state(target, ProcessState::Running);
                self.run_state.stepping_thread =
                    command_frame.and_then(|frame| frame.context.as_thread());
                if let Some(frame) = command_frame {
                    self.record(Operation::BackgroundCommand(frame, command));
                }
            } else {
                self.run_state
                    .add_process(target, ProcessKind::Native, ProcessState::Running, 0);
            }
            background_target = Some(target);
        }
        self.raw_command_state = Some(RawCommandState {
            selected_frame,
            background_target,
        });

        // The changes of a target that was running arrive as events.
        let changed_targets: Vec<_> = response
            .changed_targets
            .into_iter()
            .map(TargetId)
            .filter(|&target| !self.run_state.is_running(target))
            .collect();
        // `prepare_raw_launch` has already recorded a launch.
        let is_launch = changed_targets
            .iter()
            .any(|&target| !self.run_state.has_process(target));
        if background_target.is_some() {
            if command.trim() == "process interrupt"
                && let Some(target) = background_target
            {
                self.record(Operation::RawInterrupt(target));
            }
        } else if response.succeeded && !is_launch {
            let selected_target = match selected_frame {
                Some(frame) => frame.get_target(),
                None => INITIAL_TARGET,
            };
            self.record(Operation::RawCommand {
                command,
                frame_id: command_frame,
                is_frame_explicit: frame_id.is_some(),
                selected_target,
                has_resumed: !changed_targets.is_empty(),
            });
        }
        let mut has_stop = false;
        for target in changed_targets {
            has_stop |= self.handle_raw_state_change(target, selected_frame)?;
        }
        self.drain_event_queue()?;
        Ok(RawCommandResult {
            succeeded: response.succeeded,
            text: response.text,
            has_stop,
            is_running: background_target.is_some(),
            has_process: self.run_state.has_process(INITIAL_TARGET),
        })
    }

    /// Returns the target that a background command resumed, until a stop is reported.
    fn get_background_target(&self) -> Option<TargetId> {
        self.raw_command_state.as_ref()?.background_target
    }

    /// Ends the background mode, because a stop or exit is reported to the session.
    pub(crate) fn end_background_command(&mut self) {
        if let Some(state) = &mut self.raw_command_state {
            state.background_target = None;
        }
    }

    /// Waits for the stop that ends a background command, and returns LLDB's text for that stop.
    pub(crate) fn wait_for_background_stop(&mut self) -> Result<Option<RawCommandResult>> {
        let Some(target) = self.get_background_target() else {
            return Ok(None);
        };
        self.wait_for_pending_event(None)?;
        let frame_id = match self.run_state.pending_events.front() {
            Some(PendingEvent::Stop(thread, _)) => FrameId::new(*thread, 0),
            _ => FrameId::without_process(target),
        };
        Ok(Some(RawCommandResult {
            succeeded: true,
            text: self.get_stop_text(frame_id)?,
            has_stop: true,
            is_running: false,
            has_process: self.run_state.has_process(INITIAL_TARGET),
        }))
    }

    /// Resumes the processes that dbgtest stopped internally, because a command that resumes
    /// `command_target` may wait for those processes.
    fn resume_other_processes(&mut self, command_target: TargetId) -> Result<()> {
        if self.run_state.get_gpu_target().is_some() {
            return Ok(());
        }
        for target in self.run_state.get_runnable_targets() {
            let is_stopped_internally = match self.run_state.get_state(target) {
                Some(ProcessState::AwaitingResume) => true,
                // A newly attached CPU device is stopped without a reported stop.
                Some(ProcessState::Stopped) => {
                    target != INITIAL_TARGET && self.run_state.last_stopped_target != Some(target)
                }
                _ => false,
            };
            if target != command_target
                && is_stopped_internally
                && !self.run_state.has_pending_stop(target)
            {
                self.resume_target(target)?;
            }
        }
        Ok(())
    }

    /// Puts the stop or exit of `target` at the front of the pending events. Returns false if
    /// `target` has neither, as after a detach.
    fn handle_raw_state_change(
        &mut self,
        target: TargetId,
        selected_frame: Option<FrameId>,
    ) -> Result<bool> {
        if !self.run_state.has_process(target) {
            self.run_state
                .add_process(target, ProcessKind::Native, ProcessState::Running, 0);
        }
        let infos: Vec<TargetInfo> = self.connection.execute_request(&Request::ListTargets {})?;
        self.run_state.discard_stops(target);
        let earlier_events = std::mem::take(&mut self.run_state.pending_events);
        if infos
            .iter()
            .any(|info| info.target == target.0 && info.is_alive)
        {
            let selected_thread = match selected_frame {
                Some(frame) if frame.get_target() == target => frame.context.as_thread(),
                _ => None,
            };
            self.queue_raw_stop(target, selected_thread)?;
        } else if let Some(exit) = self
            .connection
            .execute_request(&Request::GetExit { target: target.0 })?
        {
            self.handle_event(exit)?;
        } else {
            self.run_state.remove_process(target);
        }
        let has_stop = !self.run_state.pending_events.is_empty();
        self.run_state.pending_events.extend(earlier_events);
        Ok(has_stop)
    }

    /// Queues the stop of `selected_thread` after a raw command resumed `target`.
    fn queue_raw_stop(
        &mut self,
        target: TargetId,
        selected_thread: Option<ThreadId>,
    ) -> Result<()> {
        let stop: ProcessStop = self
            .connection
            .execute_request(&Request::LastStop { target: target.0 })?;
        self.run_state.set_state(target, ProcessState::Running);
        self.run_state.stepping_thread = selected_thread;
        self.handle_event(Event::Stopped(stop))?;
        self.run_state.stepping_thread = None;
        // The command's output lists every thread's stop reason, so the other threads' reasons
        // must not be reported at the next resume.
        self.run_state
            .pending_events
            .retain(|event| matches!(event, PendingEvent::Stop(thread, _) if Some(*thread) == selected_thread));
        if self.run_state.pending_events.is_empty()
            && let Some(thread) = selected_thread
        {
            let reason = BackendStopReason::Stepped { return_value: None };
            self.run_state
                .queue_event(PendingEvent::Stop(thread, reason));
        }
        Ok(())
    }
}
