//! Directs commands to a target, thread, lane or frame.
//!
//! No MI option specifies a GPU lane, and in cuda-gdb `--thread` moves the focus to the host. A
//! lane is therefore selected with a separate command, and commands for the lane have no options.

use dbgtest_core::session::{Result, SessionError};
use dbgtest_core::stop::{ExecutionContext, TargetId, ThreadId};

use super::Gdb;
use crate::backend::{FrameId, INITIAL_TARGET};
use crate::gdb::connection::format_console_command;
use crate::gdb::journal::{FrameCommand, Operation};
use crate::gdb::mi::MiValue;

/// The lane that [`ExecutionContext::SelectedLane`] refers to.
pub(super) struct SelectedLane {
    /// The host process that contains the lane.
    target: TargetId,
    /// The MI command that selects the lane.
    select_command: String,
    /// The thread number of the lane's wave, if the dialect represents waves as threads.
    thread_number: Option<u64>,

    focus: Focus,
}

/// GDB's current selection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Focus {
    /// The lane's frame with the given index.
    LaneFrame(usize),
    Host,
    Unknown,
}

impl Gdb {
    /// Selects a lane with the MI `select_command`. A replay selects the thread `thread_number`, or
    /// the main thread, and then executes `replay_command`.
    pub(crate) fn select_lane(
        &mut self,
        select_command: String,
        thread_number: Option<u64>,
        replay_command: String,
    ) -> Result<MiValue> {
        let fields = self.query_fields(&select_command)?;
        // If the lane was already selected, GDB may preserve the selected frame.
        if let Some(lane) = &self.selected_lane
            && lane.focus != Focus::LaneFrame(0)
        {
            self.connection.send_commands(&["-stack-select-frame 0"])?;
        }
        let thread = thread_number
            .or_else(|| self.last_stop.get_number("thread-id"))
            .and_then(|number| self.inferiors.find_thread(number));
        let target = thread.map_or(INITIAL_TARGET, |thread| thread.target);
        self.record(Operation::SelectLane {
            thread: ThreadId {
                number: thread_number.unwrap_or(0),
                target,
            },
            command: &replay_command,
        });
        self.selected_lane = Some(SelectedLane {
            target,
            select_command,
            thread_number,

            focus: Focus::LaneFrame(0),
        });
        Ok(fields)
    }

    /// Returns the context of the lane that was last passed to [`Self::select_lane`].
    pub(crate) fn get_selected_lane(&self) -> ExecutionContext {
        ExecutionContext::SelectedLane(
            self.selected_lane
                .as_ref()
                .map_or(INITIAL_TARGET, |lane| lane.target),
        )
    }

    /// Returns GDB's thread number for `context`. A lane has a number only if its wave is a thread.
    pub(super) fn get_thread_number(&self, context: ExecutionContext) -> Option<u64> {
        match context {
            ExecutionContext::Thread(thread) => Some(thread.number),
            ExecutionContext::SelectedLane(_) => self.selected_lane.as_ref()?.thread_number,
            ExecutionContext::Executable(_) => None,
        }
    }

    /// Executes the CLI `command` in the frame `frame_id` and returns the console output.
    pub(crate) fn execute_console_command(
        &mut self,
        frame_id: FrameId,
        command: &str,
    ) -> Result<String> {
        let options = self.prepare_expression_options(frame_id, command)?;
        Ok(self
            .execute_mi_command(&format_console_command(&options, command))?
            .console_output)
    }

    /// Stops the program and returns the MI option that selects `target`. `--thread` is preferred,
    /// because with `--thread-group` GDB 13 leaves another target's thread selected.
    pub(super) fn prepare_target_option(&mut self, target: TargetId) -> Result<String> {
        self.ensure_stopped()?;
        Ok(match self.inferiors.find_first_thread(target) {
            Some(thread) => format!("--thread {}", thread.number),
            None => format!("--thread-group i{}", self.inferiors.get_mut(target)?.number),
        })
    }

    /// Stops the program, moves the focus as necessary, and returns the MI options for `frame_id`.
    pub(super) fn prepare_frame_options(&mut self, frame_id: FrameId) -> Result<String> {
        self.ensure_stopped()?;
        let frame_index = frame_id.index;
        match frame_id.context {
            ExecutionContext::Executable(target) => self.prepare_target_option(target),
            ExecutionContext::Thread(ThreadId { number, .. }) => {
                if let Some(lane) = &mut self.selected_lane
                    && lane.focus != Focus::Host
                {
                    self.connection
                        .execute_command(&format!("-thread-select {number}"))?;
                    lane.focus = Focus::Host;
                }
                Ok(format!("--thread {number} --frame {frame_index}"))
            }
            ExecutionContext::SelectedLane(_) => {
                let Some(lane) = &mut self.selected_lane else {
                    return Err(SessionError::InvalidRequest("no lane is selected".into()));
                };
                if !matches!(lane.focus, Focus::LaneFrame(_)) {
                    self.connection.execute_command(&lane.select_command)?;
                }
                if lane.focus != Focus::LaneFrame(frame_index) {
                    self.connection
                        .execute_command(&format!("-stack-select-frame {frame_index}"))?;
                    lane.focus = Focus::LaneFrame(frame_index);
                }
                Ok(String::new())
            }
        }
    }

    /// Returns the MI options for a command that evaluates `expression` in the frame `frame_id`.
    pub(super) fn prepare_expression_options(
        &mut self,
        frame_id: FrameId,
        expression: &str,
    ) -> Result<String> {
        self.record(Operation::Evaluate(expression));
        let mut options = self.prepare_frame_options(frame_id)?;
        // GDB unwinds again for each command that has `--thread`, and a lane's frame is not innermost.
        if let ExecutionContext::Thread(thread) = frame_id.context
            && self.inferiors.is_device(thread.target)
        {
            self.connection
                .select_frame(thread.number, frame_id.index)?;
            options.clear();
        }
        if let Some(language) = self.get_language_override(frame_id, expression) {
            options += &format!("--language {language}");
        }
        Ok(options)
    }

    /// Pairs the command or expression `text` with `frame_id` and the language that `text` needs.
    pub(super) fn create_frame_command<'a>(
        &self,
        frame_id: FrameId,
        text: &'a str,
    ) -> FrameCommand<'a> {
        FrameCommand {
            frame_id,
            language: self.get_language_override(frame_id, text),
            text,
        }
    }

    fn get_language_override(&self, frame_id: FrameId, expression: &str) -> Option<&'static str> {
        if !frame_id.context.is_selected_lane() {
            return None;
        }
        self.installation.dialect?.get_lane_language(expression)
    }

    /// Marks the cached focus as stale.
    pub(super) fn invalidate_selection(&mut self) {
        if let Some(lane) = &mut self.selected_lane {
            lane.focus = Focus::Unknown;
        }
    }
}
