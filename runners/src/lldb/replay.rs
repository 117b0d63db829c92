//! Accumulates the LLDB commands of a session's [journal](super::journal), and generates the script
//! that replays the session.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use dbgtest_core::session::Replay;
use dbgtest_core::stop::{TargetId, ThreadId};

use super::installation::{Installation, SETUP_COMMANDS};
use super::run_state::{ProcessKind, RunState};
use crate::backend::{FrameId, INITIAL_TARGET, Thread};
use crate::session::DEVICE_PID_SYMBOL;

/// Defines the `dbgtest-*` commands for operations that LLDB lacks, such as running one target
/// while waiting for another.
const HELPER_SCRIPT: &str = include_str!("bridge/replay.py");
const HELPER_FILE_NAME: &str = "dbgtest_replay.py";
const COMMAND_FILE_NAME: &str = "replay.lldb";

/// The commands of a replay, and the state that the commands leave.
#[derive(Debug, Clone)]
pub(crate) struct ReplayRecorder {
    program: PathBuf,
    commands: Vec<String>,
    selected_target: TargetId,
    /// The command that resumed the selected target. The next recorded operation determines whether
    /// the replay runs the command synchronously.
    pending_resume_command: Option<String>,
    /// For each target that is running asynchronously, the index of the command that resumed it.
    resume_command_indices: HashMap<TargetId, usize>,
    /// The device's latest thread list. Thread numbers depend on timing, and thread names do not.
    device_threads: Vec<Thread>,
    saved_core_paths: Vec<PathBuf>,
    attaches_to_host: bool,
    /// While a second target runs, a synchronous command can return before its own target stops.
    has_multiple_targets: bool,
    /// A CPU device target that LLDB created, and that the replay must attach to.
    pending_device_target: Option<TargetId>,
    /// The length of `commands` after the most recent raw command.
    raw_command_end: usize,
}

/// Quotes `text` as one argument of an LLDB command.
pub(crate) fn quote_argument(text: &str) -> String {
    let is_safe =
        |character: char| character.is_ascii_alphanumeric() || "_/.=:+,".contains(character);
    if !text.is_empty() && text.chars().all(is_safe) {
        return text.to_owned();
    }
    // No character is special inside single quotes, including backslashes and backticks.
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

/// Encodes `value` as JSON without backticks, which LLDB would evaluate.
pub(crate) fn encode_json(value: impl Into<serde_json::Value>) -> String {
    value.into().to_string().replace('`', r"\u0060")
}

fn quote_path(path: &Path) -> String {
    quote_argument(&path.to_string_lossy())
}

impl ReplayRecorder {
    pub(crate) fn new(program: &Path) -> Self {
        Self {
            program: program.to_owned(),
            commands: vec![format!("target create {}", quote_path(program))],
            selected_target: INITIAL_TARGET,
            pending_resume_command: None,
            resume_command_indices: HashMap::new(),
            device_threads: Vec::new(),
            saved_core_paths: Vec::new(),
            attaches_to_host: false,
            has_multiple_targets: false,
            pending_device_target: None,
            raw_command_end: 0,
        }
    }

    pub(crate) fn push_command(&mut self, command: &str) {
        if let Some(resume_command) = self.pending_resume_command.take() {
            self.resume_command_indices
                .insert(self.selected_target, self.commands.len());
            self.push_command(&format!("dbgtest-start {resume_command}"));
        }
        if command.contains(['\n', '\r']) {
            // A command file cannot contain a multi-line command.
            let encoded = encode_json(command);
            self.commands.push(format!("dbgtest-run {encoded}"));
        } else {
            self.commands.push(command.to_owned());
        }
    }

    fn select_target(&mut self, target: TargetId) {
        if self.selected_target != target {
            self.push_command(&format!("target select {}", target.0));
            self.selected_target = target;
        }
    }

    fn select_frame(&mut self, frame_id: FrameId) {
        self.select_target(frame_id.get_target());
        let Some(thread_id) = frame_id.context.as_thread() else {
            return;
        };
        let command = match self.find_unique_thread_name(thread_id) {
            Some(name) => format!("dbgtest-thread {name}"),
            None => format!("thread select {}", thread_id.number),
        };
        self.push_command(&command);
        self.push_command(&format!("frame select {}", frame_id.index));
    }

    /// Returns the name of the device thread `thread_id`, unless another thread has the same name.
    fn find_unique_thread_name(&self, thread_id: ThreadId) -> Option<&str> {
        let name = &self
            .device_threads
            .iter()
            .find(|thread| thread.id == thread_id)?
            .name;
        let thread_count = self
            .device_threads
            .iter()
            .filter(|thread| thread.name == *name)
            .count();
        if thread_count == 1 {
            name.as_deref()
        } else {
            None
        }
    }

    pub(crate) fn push_in_target(&mut self, target: TargetId, command: &str) {
        self.select_target(target);
        self.push_command(command);
    }

    pub(crate) fn push_in_frame(&mut self, frame_id: FrameId, command: &str) {
        self.select_frame(frame_id);
        self.push_command(command);
    }

    /// Selects `frame_id` for a raw command. Unless `is_explicit`, the selection is omitted
    /// directly after another raw command, which left `frame_id` selected.
    pub(crate) fn select_for_raw_command(&mut self, frame_id: FrameId, is_explicit: bool) {
        if !frame_id.has_process() {
            self.select_target(frame_id.get_target());
        } else if is_explicit || self.commands.len() != self.raw_command_end {
            self.select_frame(frame_id);
        }
    }

    /// Records a raw `command` that left `selected_target` selected. If `has_resumed`, the
    /// command's stop must be recorded next.
    pub(crate) fn push_raw_command(
        &mut self,
        command: &str,
        selected_target: TargetId,
        has_resumed: bool,
    ) {
        if has_resumed {
            self.pending_resume_command = Some(command.into());
        } else {
            self.push_command(command);
        }
        self.selected_target = selected_target;
        self.raw_command_end = self.commands.len();
    }

    pub(crate) fn set_threads(&mut self, target: TargetId, threads: &[Thread]) {
        if target != INITIAL_TARGET {
            self.device_threads = threads.to_vec();
        }
    }

    pub(crate) fn create_target(&mut self, target: TargetId, program: Option<&Path>) {
        match program {
            Some(program) => self.push_command(&format!("target create {}", quote_path(program))),
            None => self.push_command("dbgtest-create-target"),
        }
        self.selected_target = target;
        self.has_multiple_targets = true;
    }

    pub(crate) fn push_attach(&mut self, target: TargetId, pid_expression: Option<&str>) {
        self.attaches_to_host |= pid_expression.is_none();
        let command = format!("dbgtest-attach {}", pid_expression.unwrap_or_default());
        self.push_in_target(target, command.trim_end());
    }

    /// Records that LLDB created the CPU device's `target`. A replay has no accelerator proxy, and
    /// attaches to the device at the host's next stop instead.
    pub(crate) fn defer_device_attach(&mut self, target: TargetId) {
        self.pending_device_target = Some(target);
    }

    /// Records that a plugin created `gpu_target` while the host ran. LLDB selects the new target.
    pub(crate) fn await_gpu_target(&mut self, gpu_target: TargetId, is_stopped: bool) {
        let state = if is_stopped { "stopped" } else { "running" };
        self.push_in_target(INITIAL_TARGET, &format!("dbgtest-await-gpu {state}"));
        self.selected_target = gpu_target;
        self.has_multiple_targets = true;
    }

    pub(crate) fn save_core(&mut self, target: TargetId, path: &Path) {
        self.saved_core_paths.push(path.to_owned());
        let file = self.format_core_path(path);
        let command = format!("process save-core --plugin-name minidump --style full {file}");
        self.push_in_target(target, &command);
    }

    pub(crate) fn open_core(&mut self, target: TargetId, path: &Path) {
        let file = self.format_core_path(path);
        self.push_in_target(target, &format!("dbgtest-open-core {file}"));
    }

    /// Returns the replay's path for the core file `path`. The case's working directory is deleted
    /// before a replay runs, so the replay saves its own core files.
    fn format_core_path(&self, path: &Path) -> String {
        match self
            .saved_core_paths
            .iter()
            .position(|saved_path| saved_path == path)
        {
            Some(index) => format!("replay-{index}.core"),
            None => quote_path(path),
        }
    }

    pub(crate) fn defer_continue(&mut self, target: TargetId) {
        self.select_target(target);
        self.pending_resume_command = Some("process continue".into());
    }

    pub(crate) fn defer_resume(&mut self, frame_id: FrameId, command: &str) {
        self.select_frame(frame_id);
        self.pending_resume_command = Some(command.into());
    }

    /// Records that the running `target` stopped or exited without an interrupt.
    pub(crate) fn await_stop(&mut self, target: TargetId) {
        if !self.has_multiple_targets
            && let Some(command) = self.pending_resume_command.take()
        {
            self.push_command(&command);
        } else {
            self.push_in_target(target, "dbgtest-await");
        }
        self.resume_command_indices.remove(&target);
        if target == INITIAL_TARGET
            && let Some(device_target) = self.pending_device_target.take()
        {
            self.create_target(device_target, Some(&self.program.clone()));
            self.push_attach(
                device_target,
                Some(&format!("*(int *)&{DEVICE_PID_SYMBOL}")),
            );
        }
    }

    /// Records that dbgtest interrupted the running `target`.
    pub(crate) fn push_interrupt(&mut self, target: TargetId, kind: ProcessKind) {
        let command = match kind {
            ProcessKind::Native => "dbgtest-hold",
            _ => "dbgtest-interrupt",
        };
        self.push_in_target(target, command);
        self.resume_command_indices.remove(&target);
    }

    /// Returns a replay that ends with `frame_id` selected, and prints `notes`.
    pub(crate) fn create_replay(
        &self,
        installation: &Installation,
        run_state: &RunState,
        frame_id: Option<FrameId>,
        notes: &[&str],
    ) -> Replay {
        let mut script = String::new();
        for command in SETUP_COMMANDS {
            let _ = writeln!(script, "{command}");
        }
        let _ = writeln!(script, "command script import {HELPER_FILE_NAME}");
        for command in self.clone().into_commands(run_state, frame_id, notes) {
            let _ = writeln!(script, "{command}");
        }

        let mut shell = String::new();
        if self.attaches_to_host {
            let program = dbgtest_core::process::quote_shell_argument(&self.program);
            shell = format!("{program} <stdin.txt &\nexport DBGTEST_PID=$!\n");
        }
        shell +=
            &installation.format_replay_command(&["--no-lldbinit", "--source", COMMAND_FILE_NAME]);
        Replay {
            shell,
            files: vec![
                (COMMAND_FILE_NAME.into(), script),
                (HELPER_FILE_NAME.into(), HELPER_SCRIPT.into()),
            ],
        }
    }

    /// Appends the commands that end a replay, and returns all commands.
    fn into_commands(
        mut self,
        run_state: &RunState,
        frame_id: Option<FrameId>,
        notes: &[&str],
    ) -> Vec<String> {
        if let Some(frame_id) = frame_id {
            // LLDB can hang or crash on quitting while a target passes a conditional breakpoint. A
            // session that has not stopped is left running, so that the user can observe it.
            if !run_state.is_running(frame_id.get_target()) {
                for (target, kind) in run_state.iter_running() {
                    self.push_interrupt(target, kind);
                }
            }
            self.select_frame(frame_id);
        } else {
            self.push_command("target list");
        }
        // LLDB echoes the comments of a command file.
        for note in notes {
            self.push_command(&format!("# {note}"));
        }
        // LLDB's own listener must handle the events of the targets that are still running.
        for &index in self.resume_command_indices.values() {
            self.commands[index] =
                self.commands[index].replacen("dbgtest-start", "dbgtest-let-run", 1);
        }
        self.commands
    }
}
