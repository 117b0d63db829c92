//! Accumulates the CLI commands of a session's [journal](super::journal), and generates the script
//! that replays the session.

use std::path::{Path, PathBuf};

use dbgtest_core::process::{Command, quote_shell_argument};
use dbgtest_core::runner::LaunchConfig;
use dbgtest_core::session::{CommandMode, Replay};
use dbgtest_core::stop::{BreakpointLocation, ExecutionContext, TargetId};

use super::inferiors::InferiorTable;
use super::installation::{Installation, START_SCRIPT};
use super::journal::FrameCommand;
use super::mi::quote_argument;
use super::settings::COMMON_SETTINGS;
use crate::backend::{BackendBreakpointId, FrameId, LaunchInfo};

const COMMAND_FILE: &str = "replay.gdb";

/// The commands of a replay, and the selection that the commands leave.
#[derive(Debug, Default)]
pub struct ReplayRecorder {
    lines: Vec<String>,
    /// The command that resumed the program, until the resulting stop is known.
    pending_resume_command: Option<String>,
    /// The commands that would reproduce the replay's current selection.
    selection: String,
    /// The text that follows `thread` in the commands that select the selected lane.
    lane_context: Option<String>,
    /// The length of `lines` after the most recent raw command.
    raw_command_end: usize,
    args: Vec<String>,
    env: Vec<(String, String)>,
    attaches_to_host: bool,
    core_files: Vec<CoreFile>,
}

#[derive(Debug)]
struct CoreFile {
    path: PathBuf,
    /// Whether the case generated the file.
    is_generated: bool,
}

fn replace_line_breaks(text: &str) -> String {
    text.replace(['\n', '\r'], " ")
}

fn format_selection(thread_id: &str, frame_index: usize) -> String {
    format!("thread {thread_id}\nselect-frame {frame_index}")
}

impl ReplayRecorder {
    /// Creates a recorder. The replay of an attach starts the program with the arguments and
    /// environment of `launch_config`.
    pub fn new(launch_config: &LaunchConfig) -> Self {
        Self {
            args: launch_config.args.clone(),
            env: launch_config.env.clone(),
            ..Self::default()
        }
    }

    pub fn push_command(&mut self, command: &str) {
        self.lines.push(replace_line_breaks(command));
    }

    /// Appends `command`, which may change the selection.
    fn push_selecting_command(&mut self, command: &str) {
        self.push_command(command);
        self.selection.clear();
    }

    fn push_mi_command(&mut self, command: &str) {
        let escaped_command = command.replace('\\', r"\\").replace('"', "\\\"");
        self.push_selecting_command(&format!("interpreter-exec mi \"{escaped_command}\""));
    }

    pub fn push_raw_command(
        &mut self,
        command: &str,
        mode: CommandMode,
        has_resumed_in_background: bool,
    ) {
        if has_resumed_in_background {
            // A replay runs a background command synchronously, when the command's stop is known.
            self.defer_resume(command.trim_end_matches([' ', '&']));
        } else if mode == CommandMode::Mi {
            self.push_mi_command(command);
        } else if command.split_whitespace().next() == Some("interrupt") {
            self.push_stop(None, true);
        } else {
            self.push_selecting_command(command);
        }
        self.raw_command_end = self.lines.len();
    }

    /// Selects the thread `thread_id` and executes `commands`, unless the last line is a raw command.
    pub fn restore_selection(&mut self, thread_id: &str, commands: &[String]) {
        if self.lines.len() != self.raw_command_end {
            self.push_selecting_command(&format!("thread {thread_id}"));
            for command in commands {
                self.push_selecting_command(command);
            }
        }
    }

    /// Defines the selected lane: `command` selects the lane in the thread `thread_id`.
    pub fn set_lane(&mut self, thread_id: &str, command: &str) {
        self.lane_context = Some(format!("{thread_id}\n{command}"));
    }

    /// Returns the commands that select `frame_id`.
    fn format_frame_selection(&self, inferiors: &InferiorTable, frame_id: FrameId) -> String {
        let context = match (frame_id.context, &self.lane_context) {
            (ExecutionContext::Thread(thread), _) => inferiors.format_replay_thread_id(thread),
            (ExecutionContext::SelectedLane(_), Some(lane_context)) => lane_context.clone(),
            _ => format!("{}.1", frame_id.get_target().0 + 1),
        };
        format_selection(&context, frame_id.index)
    }

    pub fn select_frame(&mut self, inferiors: &InferiorTable, frame_id: FrameId) {
        let selection = self.format_frame_selection(inferiors, frame_id);
        if frame_id.has_process() && self.selection != selection {
            self.lines.push(selection.clone());
            self.selection = selection;
        }
    }

    /// Appends `command` in the frame and the language of `context`.
    pub fn push_in_frame(
        &mut self,
        inferiors: &InferiorTable,
        context: &FrameCommand<'_>,
        command: &str,
    ) {
        self.select_frame(inferiors, context.frame_id);
        match context.language {
            Some(language) => self.push_command(&format!("with language {language} -- {command}")),
            None => self.push_command(command),
        }
    }

    pub fn push_in_target(&mut self, target: TargetId, command: &str) {
        self.select_target(target);
        self.push_command(command);
    }

    /// Appends a switch to the inferior of `target`, if necessary.
    pub fn select_target(&mut self, target: TargetId) {
        let inferior_number = target.0 + 1;
        let selection_prefix = format!("thread {inferior_number}.");
        if !self.selection.starts_with(&selection_prefix) {
            self.push_command(&format!("inferior {inferior_number}"));
            self.selection = selection_prefix;
        }
    }

    pub fn set_launch_info(&mut self, launch_info: &LaunchInfo) {
        self.args.clone_from(&launch_info.args);
        self.env.clone_from(&launch_info.env);
    }

    /// Makes `command` the cause of the next stop.
    pub fn defer_resume(&mut self, command: &str) {
        self.pending_resume_command = Some(command.into());
    }

    /// Makes `continue` the cause of the next stop, unless a launch has not stopped yet.
    pub fn defer_continue(&mut self) {
        if self.pending_resume_command.as_deref() != Some("run") {
            self.defer_resume("continue");
        }
    }

    /// Appends the command that leads to a stop in the thread `thread_id`, or to an exit.
    pub fn push_stop(&mut self, thread_id: Option<&str>, is_interrupt: bool) {
        if is_interrupt {
            self.push_command("shell (sleep 1; kill -INT $PPID) &");
        }
        self.lines.extend(self.pending_resume_command.take());
        self.selection = match thread_id {
            Some(thread_id) => format_selection(thread_id, 0),
            None => String::new(),
        };
    }

    pub fn push_attach(&mut self, host: TargetId, target: TargetId, pid_expression: Option<&str>) {
        if let Some(expression) = pid_expression {
            self.push_in_target(host, &format!("set $pid = {expression}"));
            self.push_in_target(target, "eval \"attach %d\", $pid");
        } else {
            self.attaches_to_host = true;
            self.push_in_target(target, "eval \"attach %d\", $program");
        }
    }

    /// Adds the core file at `path`. A generated core file is deleted after the case, so the replay
    /// generates the file again.
    pub fn register_core_file(&mut self, path: &Path, is_generated: bool) {
        if !self.core_files.iter().any(|core| core.path == path) {
            self.core_files.push(CoreFile {
                path: path.to_owned(),
                is_generated,
            });
        }
    }

    /// Returns the replay's file name for the core file at `path`.
    pub fn get_core_name(&self, path: &Path) -> String {
        let index = self.core_files.iter().position(|core| core.path == path);
        format!("replay-{}.core", index.unwrap_or(self.core_files.len()))
    }

    pub fn push_breakpoint(&mut self, location: &BreakpointLocation, condition: Option<&str>) {
        let (option, name, line) = match location {
            BreakpointLocation::Line(source) => {
                ("source", source.file.to_string_lossy(), Some(source.line))
            }
            BreakpointLocation::Function(name) => ("function", name.into(), None),
        };
        if name.contains(['"', '\'', '\n', '\r']) {
            // A CLI location spec has no escape sequences, so the replay uses the MI command.
            let mut command = format!("-break-insert -f --{option} {}", quote_argument(&*name));
            if let Some(line) = line {
                command += &format!(" --line {line}");
            }
            self.push_mi_command(&command);
            if let Some(condition) = condition {
                self.push_command(&format!("condition -force $bpnum {condition}"));
            }
        } else {
            let mut command = format!("break -{option} '{name}'");
            if let Some(line) = line {
                command += &format!(" -line {line}");
            }
            if let Some(condition) = condition {
                command += &format!(" -force-condition if {condition}");
            }
            self.push_command(&command);
        }
    }

    /// Saves the number of the replay's newest breakpoint in the convenience variable for `id`.
    pub fn save_breakpoint_number(&mut self, id: BackendBreakpointId) {
        self.push_command(&format!("set $trap{} = $bpnum", id.0));
    }

    /// Creates the replay. `final_frame` is the frame to select last.
    pub fn create_replay(
        &self,
        installation: &Installation,
        program: &Path,
        inferiors: &InferiorTable,
        final_frame: Option<FrameId>,
        notes: &[&str],
    ) -> Replay {
        let mut lines: Vec<String> = COMMON_SETTINGS.iter().map(ToString::to_string).collect();
        lines.extend(Installation::format_start_settings());
        // GDB passes the stop mode to a server only when connecting.
        lines.extend(
            self.lines
                .iter()
                .filter(|line| line.starts_with("set non-stop"))
                .cloned(),
        );
        // Yama permits only the program's parent to attach, which is GDB and not the server.
        if !self.attaches_to_host {
            lines.extend(installation.format_server_pipe_command());
        }
        lines.extend(self.lines.iter().cloned());
        lines.extend(self.pending_resume_command.clone());
        if let Some(frame_id) = final_frame {
            let selection = self.format_frame_selection(inferiors, frame_id);
            if selection != self.selection {
                lines.push(selection + "\nframe");
            }
        }
        lines.extend(notes.iter().map(|note| format!(r"echo {note}\n")));
        let start_script = installation.overrides.format_restoration_for_replay()
            + &Installation::format_start_script(program, &self.args, &self.env, "<stdin.txt");
        Replay {
            shell: self.format_shell_script(installation, program),
            files: vec![
                (COMMAND_FILE.into(), lines.join("\n") + "\n"),
                (START_SCRIPT.into(), start_script),
            ],
        }
    }

    fn format_shell_script(&self, installation: &Installation, program: &Path) -> String {
        let mut script = String::new();
        for (index, core) in self.core_files.iter().enumerate() {
            if !core.is_generated {
                script += &format!(
                    "ln -sf {} replay-{index}.core\n",
                    quote_shell_argument(&core.path)
                );
            }
        }
        // Additional inferiors load the program through a name that needs no quoting.
        script += &format!("ln -sf {} replay-program\n", quote_shell_argument(program));
        script += &installation.overrides.format_for_replay();
        let mut options = "";
        if self.attaches_to_host {
            script += &format!("/bin/sh {START_SCRIPT} &\nsleep 1\n");
            options = r#" -ex "set \$program = $!""#;
        }
        let gdb_command = Command::new(&installation.tool.path)
            .args(["-nx", "-q", "-iex", "set auto-load off"])
            .arg(program)
            .with_wrapper(&installation.launcher)
            .to_shell_command();
        format!("{script}exec {gdb_command}{options} -x {COMMAND_FILE} \"$@\"\n")
    }
}
