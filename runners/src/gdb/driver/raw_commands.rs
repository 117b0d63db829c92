//! Executes a test's raw CLI commands.
//!
//! GDB has one set of settings and one selection. The state that raw commands observe is saved
//! before dbgtest executes an internal command, and restored before the next raw command.

use std::path::PathBuf;

use dbgtest_core::device::DeviceKind;
use dbgtest_core::session::{CommandMode, Result, SessionError};
use dbgtest_core::stop::ExecutionContext;

use super::Gdb;
use crate::backend::{FrameId, LaunchInfo, RawCommandResult};
use crate::gdb::connection::format_console_command;
use crate::gdb::inferiors::StopRecord;
use crate::gdb::journal::Operation;
use crate::gdb::settings::SEPARATE_SETTINGS;

/// The GDB state that raw commands observe.
pub(super) struct RawCommandState {
    /// Whether GDB is in raw mode, in which the state is applied.
    is_active: bool,
    /// The value of each of [`SEPARATE_SETTINGS`].
    setting_values: Vec<String>,
    selection: Option<Selection>,
    /// Whether the last raw command was an MI command, whose output includes the notifications.
    pub is_mi: bool,
}

#[derive(PartialEq, Eq)]
struct Selection {
    inferior_number: Option<u32>,
    thread_number: Option<u64>,
    /// The dialect's CLI command that selects the lane.
    lane_command: Option<String>,
    frame_index: Option<usize>,
}

impl RawCommandState {
    pub fn new(device: &DeviceKind) -> Self {
        let mut setting_values = Vec::new();
        for setting in SEPARATE_SETTINGS {
            // The host and the CPU device are two inferiors, which must resume together.
            if setting.name == "schedule-multiple" && *device == DeviceKind::Cpu {
                setting_values.push(setting.internal_value.into());
            } else {
                setting_values.push(setting.raw_value.into());
            }
        }
        Self {
            is_active: false,
            setting_values,
            selection: None,
            is_mi: false,
        }
    }

    /// Makes raw commands resume every inferior, because a parent may wait for a followed child.
    pub fn resume_all_inferiors(&mut self) {
        for (setting, value) in SEPARATE_SETTINGS.iter().zip(&mut self.setting_values) {
            if setting.name == "schedule-multiple" {
                *value = setting.internal_value.into();
            }
        }
    }

    /// Returns the value of the setting `name` for raw commands.
    pub fn get_setting(&self, name: &str) -> Option<&str> {
        let index = SEPARATE_SETTINGS
            .iter()
            .position(|setting| setting.name == name)?;
        Some(&self.setting_values[index])
    }

    /// Returns the thread that raw commands selected, and clears the selection, as a resume does.
    pub fn take_selected_thread(&mut self) -> Option<u64> {
        self.selection.take()?.thread_number
    }
}

/// Returns the commands that assign `values` to [`SEPARATE_SETTINGS`]. The input radix, which
/// affects the parsing of the values, is decimal until the last command.
fn format_settings<'a>(values: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut commands = vec!["-gdb-set input-radix 0xa".to_owned()];
    for (setting, value) in SEPARATE_SETTINGS.iter().zip(values) {
        commands.push(format!("-gdb-set {} {value}", setting.name));
    }
    commands
}

/// Returns the CLI `command` in the form that returns while the program runs.
fn format_background_command(command: &str) -> String {
    const EXECUTION_COMMANDS: &[&str] = &[
        "advance", "attach", "c", "cont", "continue", "fin", "finish", "j", "jump", "n", "next",
        "nexti", "ni", "r", "run", "s", "si", "signal", "start", "starti", "step", "stepi", "u",
        "until",
    ];
    let name = command.split_whitespace().next().unwrap_or_default();
    if EXECUTION_COMMANDS.contains(&name) && !command.trim_end().ends_with('&') {
        return format!("{command} &");
    }
    command.to_owned()
}

/// Returns whether `command` is `attach`, an abbreviation of `attach`, or the MI equivalent.
fn is_attach_command(command: &str) -> bool {
    let name = command.split_whitespace().next().unwrap_or_default();
    name == "-target-attach" || name.len() > 1 && "attach".starts_with(name)
}

impl Gdb {
    pub(super) fn execute_raw_command(
        &mut self,
        frame_id: Option<FrameId>,
        command: &str,
        mode: CommandMode,
    ) -> Result<RawCommandResult> {
        self.record(Operation::BeginRawCommand);
        if !self.raw_state.is_active || frame_id.is_some() {
            self.enter_raw_mode(frame_id)?;
        }
        let had_process = self.inferiors.has_host_process();
        let previous_stop_count = self.inferiors.pending_stops.len();
        let previous_resume_count = self.inferiors.resume_count;
        let mi_command = match mode {
            CommandMode::Foreground => format_console_command("", command),
            CommandMode::Background => {
                format_console_command("", &format_background_command(command))
            }
            // A line break would start a second command, and digits would extend the token.
            CommandMode::Mi if command.starts_with('-') && !command.contains(['\n', '\r']) => {
                command.to_owned()
            }
            CommandMode::Mi => {
                return Err(SessionError::InvalidExpression(format!(
                    "{command:?} is not an MI command; write one line that starts with `-`"
                )));
            }
        };
        self.raw_state.is_mi = mode == CommandMode::Mi;
        self.start_output_capture();
        self.connection.captures_non_mi_output = true;
        let result = self.connection.try_execute_command(&mi_command);
        self.connection.captures_non_mi_output = false;
        let response = result?;
        let output = response.combined_output;
        self.invalidate_selection();
        self.process_notifications();
        let has_resumed = self.inferiors.resume_count != previous_resume_count;
        let is_background = mode == CommandMode::Background || command.trim_end().ends_with('&');
        // The output of a foreground command that resumes the program extends to the next stop.
        while has_resumed && !is_background && self.inferiors.is_running {
            self.wait_for_notification()?;
        }
        // The stop of an attach follows the result record, without a resume.
        let has_attached = response.error.is_none() && !is_background && is_attach_command(command);
        while has_attached && self.inferiors.pending_stops.len() == previous_stop_count {
            self.wait_for_notification()?;
        }
        let has_more_output = has_attached || has_resumed && !is_background;
        let mut output = self.finish_output_capture(output, has_more_output)?;
        if command.contains("follow-f") || command.contains("detach-on") {
            self.read_follow_mode()?;
        }
        match &response.error {
            Some(message) if mode != CommandMode::Mi && !output.contains(message) => {
                output += message
            }
            Some(_) => {}
            None => self.record(Operation::RawCommand {
                command,
                mode,
                has_resumed_in_background: has_resumed && is_background,
            }),
        }
        if command.contains("non-stop") {
            self.update_stop_mode()?;
        }
        if !had_process && self.inferiors.has_host_process() && !self.inferiors.is_running {
            self.locate_executable()?;
        }
        Ok(RawCommandResult {
            succeeded: response.error.is_none(),
            ..self.create_raw_result(output, previous_stop_count)
        })
    }

    /// Creates a successful result with `text`, and queues the last stop that follows the first
    /// `previous_stop_count` pending stops.
    pub(super) fn create_raw_result(
        &mut self,
        text: String,
        previous_stop_count: usize,
    ) -> RawCommandResult {
        let mut new_stops = self.inferiors.pending_stops.split_off(previous_stop_count);
        let has_stop = match new_stops.pop_back() {
            Some(stop) => self.queue_raw_stop(stop),
            None => false,
        };
        RawCommandResult {
            succeeded: true,
            text,
            has_stop,
            is_running: self.inferiors.is_running,
            has_process: self.inferiors.has_host_process(),
        }
    }

    /// Queries whether GDB is in non-stop mode. GDB passes the mode to a server only when
    /// connecting, so a change closes the connection of an earlier case.
    fn update_stop_mode(&mut self) -> Result<()> {
        let fields = self
            .connection
            .execute_command("-gdb-show non-stop")?
            .fields;
        let is_non_stop = fields.get_string("value") == Some("on");
        if is_non_stop != self.is_non_stop
            && std::mem::take(&mut self.connection.is_server_connected)
        {
            self.connection.execute_command("-target-disconnect")?;
        }
        self.is_non_stop = is_non_stop;
        Ok(())
    }

    /// Makes `stop` the only pending stop. Returns false, without queuing `stop`, if the stop
    /// belongs to an inferior that a raw command created.
    fn queue_raw_stop(&mut self, stop: StopRecord) -> bool {
        let is_tracked = if stop
            .fields
            .get_string("reason")
            .unwrap_or_default()
            .starts_with("exited")
        {
            stop.exited_target.is_some()
        } else {
            self.inferiors.find_stopped_thread(&stop).is_some()
        };
        self.inferiors.pending_stops.clear();
        self.last_stop = stop.fields.clone();
        if is_tracked {
            self.inferiors.pending_stops.push_back(StopRecord {
                is_raw: true,
                ..stop
            });
        }
        is_tracked
    }

    /// Prepares for the raw launch `command`. The start script replaces GDB's command line for the
    /// inferior, so the script receives the executable and arguments that raw commands specified.
    pub(super) fn prepare_raw_launch(
        &mut self,
        launch_info: &LaunchInfo,
        command: &str,
    ) -> Result<()> {
        let fields = self.query_fields("-list-thread-groups")?;
        let program = match fields
            .iter_list("groups")
            .next()
            .and_then(|group| group.get_string("executable"))
        {
            Some(executable) => PathBuf::from(executable),
            None => self.program.clone(),
        };
        let shell_arguments = match command
            .trim_end_matches([' ', '&'])
            .trim()
            .split_once(char::is_whitespace)
        {
            // The arguments of an MI command are options.
            Some((name, arguments)) if !name.starts_with('-') => arguments.to_owned(),
            _ => self
                .query_fields("-gdb-show args")?
                .get_string("value")
                .unwrap_or_default()
                .to_owned(),
        };
        let mut launch_info = launch_info.clone();
        if !shell_arguments.is_empty() {
            launch_info.args.clear();
        }
        self.write_start_script(&program, &launch_info, &shell_arguments)?;
        self.connect_server()
            .map_err(|error| self.create_launch_error("gdb cannot start the program", error))
    }

    /// Applies the settings of raw commands, and selects `frame_id` or the saved selection.
    fn enter_raw_mode(&mut self, frame_id: Option<FrameId>) -> Result<()> {
        // Only the selection changes between the raw commands of a lane loop.
        if !self.raw_state.is_active {
            self.ensure_stopped()?;
            self.override_locking(None)?;
            let mut commands =
                format_settings(self.raw_state.setting_values.iter().map(String::as_str));
            for (number, breakpoint) in &self.restricted_breakpoints {
                commands
                    .push(self.format_condition_command(*number, breakpoint.condition.as_deref()));
            }
            self.connection.execute_batch(&commands)?;
        }
        self.raw_state.is_active = false;
        let saved_selection = self.raw_state.selection.take();
        if let Some(frame_id) = frame_id {
            self.select_frame(frame_id)?;
        } else if let Some(selection) = saved_selection {
            self.restore_selection(&selection)?;
        }
        self.raw_state.is_active = true;
        Ok(())
    }

    /// Saves the settings and selection of raw commands, and applies dbgtest's internal settings.
    pub(super) fn leave_raw_mode(&mut self) -> Result<()> {
        if !self.raw_state.is_active {
            return Ok(());
        }
        self.raw_state.is_active = false;
        self.raw_state.selection = Some(self.query_selection()?);
        self.save_raw_settings()?;

        let mut commands = format_settings(
            SEPARATE_SETTINGS
                .iter()
                .map(|setting| setting.internal_value),
        );
        let fields = self.connection.execute_command("-break-list")?.fields;
        if let Some(table) = fields.get("BreakpointTable") {
            for row in table.iter_list("body") {
                if let Some(number) = row.get_number("number")
                    && let Some(breakpoint) = self.restricted_breakpoints.get_mut(&number)
                {
                    breakpoint.condition = row.get_string("cond").map(String::from);
                    let condition = self.inferiors.restrict_condition(
                        breakpoint.target,
                        row.get_string("cond"),
                        false,
                    );
                    commands.push(self.format_condition_command(number, Some(&condition)));
                }
            }
        }
        self.connection.execute_batch(&commands)?;
        Ok(())
    }

    fn save_raw_settings(&mut self) -> Result<()> {
        let queries: Vec<_> = SEPARATE_SETTINGS
            .iter()
            .map(|setting| format!("-gdb-show {}", setting.name))
            .collect();
        let responses = self.connection.execute_batch(&queries)?;
        for (saved_value, response) in self.raw_state.setting_values.iter_mut().zip(responses) {
            // Older GDB versions lack some settings.
            if let Some(value) = response.fields.get_string("value") {
                value.clone_into(saved_value);
            }
        }
        let response = self
            .connection
            .try_execute_command("-gdb-show scheduler-locking")?;
        if let Some(mode) = response.fields.get_string("value") {
            self.scheduler_locking.set_test_mode(mode);
        }
        Ok(())
    }

    fn select_frame(&mut self, frame_id: FrameId) -> Result<()> {
        self.invalidate_selection();
        match frame_id.context {
            ExecutionContext::Executable(target) => {
                let number = self.inferiors.get_mut(target)?.number;
                self.connection
                    .execute_command(&format_console_command("", &format!("inferior {number}")))?;
            }
            ExecutionContext::SelectedLane(_) => {
                self.prepare_frame_options(frame_id)?;
            }
            ExecutionContext::Thread(thread) => {
                self.connection
                    .execute_command(&format!("-thread-select {}", thread.number))?;
                self.connection
                    .execute_command(&format!("-stack-select-frame {}", frame_id.index))?;
            }
        }
        self.record(Operation::SelectFrame(frame_id));
        Ok(())
    }

    fn query_selection(&mut self) -> Result<Selection> {
        let mut queries = vec![
            format_console_command("", "output/d $_inferior"),
            format_console_command("", "output/d $_gthread"),
            "-stack-info-frame".into(),
        ];
        let dialect = self.installation.dialect;
        if let Some(dialect) = dialect
            && self.selected_lane.is_some()
        {
            queries.push(dialect.format_lane_query());
        }
        let responses = self.connection.execute_batch(&queries)?;
        let thread_number = match responses[1].console_output.trim().parse() {
            Ok(0) | Err(_) => None,
            Ok(number) => Some(number),
        };
        Ok(Selection {
            inferior_number: responses[0].console_output.trim().parse().ok(),
            thread_number,
            lane_command: responses
                .get(3)
                .and_then(|response| dialect?.format_lane_selection(response)),
            frame_index: responses[2]
                .fields
                .get("frame")
                .and_then(|frame| frame.get_number("level")),
        })
    }

    fn restore_selection(&mut self, selection: &Selection) -> Result<()> {
        let mut lane_and_frame_commands = Vec::from_iter(selection.lane_command.clone());
        if let Some(frame_index) = selection.frame_index {
            lane_and_frame_commands.push(format!("select-frame {frame_index}"));
        }
        if let Some(number) = selection.thread_number
            && let Some(thread) = self.inferiors.find_thread(number)
        {
            self.record(Operation::RestoreSelection {
                thread,
                commands: &lane_and_frame_commands,
            });
        }
        // Selecting a frame resets the position of `list`, so skip a redundant selection.
        if self.query_selection()? == *selection {
            return Ok(());
        }
        let mut commands = Vec::new();
        if let Some(number) = selection.inferior_number {
            commands.push(format_console_command("", &format!("inferior {number}")));
        }
        if let Some(number) = selection.thread_number {
            commands.push(format!("-thread-select {number}"));
        }
        for command in &lane_and_frame_commands {
            commands.push(format_console_command("", command));
        }
        self.connection.execute_batch(&commands)?;
        Ok(())
    }
}
