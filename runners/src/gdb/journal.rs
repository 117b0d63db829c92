//! The operations of the GDB backend, each with its lifetime and its CLI commands in a replay.

use std::path::Path;

use dbgtest_core::session::{CommandMode, Step};
use dbgtest_core::stop::{BreakpointLocation, TargetId, ThreadId};

use super::inferiors::InferiorTable;
use super::replay::ReplayRecorder;
use crate::backend::journal::{Journal, JournalEntry};
use crate::backend::{BackendBreakpointId, FrameId, INITIAL_TARGET, LaunchInfo};

/// An operation that changes the state of GDB or of the program, or a stop.
pub(crate) enum Operation<'a> {
    // Settings.
    /// A setting that the backend restores before the case ends: a name and a value.
    Set(&'a str),
    SetFollowMode,
    ConfigureLaunch(&'a LaunchInfo),

    // Processes.
    Launch,
    Restart,
    AddInferior {
        is_for_core: bool,
    },
    Attach {
        host: TargetId,
        target: TargetId,
        pid_expression: Option<&'a str>,
    },
    Detach {
        target: TargetId,
        is_host_process: bool,
    },
    Kill(TargetId),

    // Run control.
    Continue,
    Step(Step),
    /// A stop of `thread`, or an exit or a stop without a known thread.
    Stop {
        thread: Option<ThreadId>,
        is_interrupt: bool,
    },
    SelectFrame(FrameId),
    /// The selection of a lane. `command` selects the lane after `thread` is selected.
    SelectLane {
        thread: ThreadId,
        command: &'a str,
    },

    // Breakpoints.
    InsertBreakpoint {
        id: BackendBreakpointId,
        location: &'a BreakpointLocation,
        condition: Option<&'a str>,
        /// The target in which GDB resolves the names in `condition`.
        symbol_target: Option<TargetId>,
        /// The only target whose processes the breakpoint stops.
        restriction: Option<TargetId>,
    },
    RestrictBreakpoint {
        id: BackendBreakpointId,
        target: TargetId,
        condition: Option<&'a str>,
    },
    InsertWatchpoint {
        id: BackendBreakpointId,
        command: FrameCommand<'a>,
    },
    /// `action` is `enable`, `disable` or `delete`.
    UpdateBreakpoint {
        id: BackendBreakpointId,
        action: &'a str,
    },
    DisableHitLocation,

    // Data.
    Evaluate(&'a str),
    Assign(FrameCommand<'a>),
    /// A write of `bytes` in `target`, at the address that the expression `pointer` evaluates to.
    WriteMemory {
        pointer: FrameCommand<'a>,
        target: TargetId,
        bytes: &'a [u8],
    },
    WriteSymbol {
        target: TargetId,
        name: &'a str,
        offset: u64,
        bytes: &'a [u8],
    },

    // Core files.
    /// The use of the core file at `path`, which the case writes if `is_generated`.
    UseCoreFile {
        path: &'a Path,
        is_generated: bool,
    },
    OpenCore {
        target: Option<TargetId>,
        /// The arguments of GDB's `target` command.
        arguments: &'a str,
    },
    CloseGpuCore,
    SaveCore {
        target: TargetId,
        command: &'a str,
    },

    // Raw commands.
    BeginRawCommand,
    /// The restoration of a raw command's selection: `thread`, and then `commands`.
    RestoreSelection {
        thread: ThreadId,
        commands: &'a [String],
    },
    /// A raw command that succeeded.
    RawCommand {
        command: &'a str,
        mode: CommandMode,
        has_resumed_in_background: bool,
    },
}

/// A CLI command or an expression, with the frame and the language in which GDB evaluates `text`.
pub(crate) struct FrameCommand<'a> {
    pub frame_id: FrameId,
    pub language: Option<&'static str>,
    pub text: &'a str,
}

impl JournalEntry for Operation<'_> {
    fn outlives_case(&self) -> bool {
        match self {
            // A follow mode is a setting, a core file replaces the server connection, and a raw
            // command can change anything.
            Self::SetFollowMode | Self::OpenCore { .. } | Self::BeginRawCommand => true,
            // A detached host remains a child of the server, and ends only with the debugger.
            Self::Detach {
                is_host_process, ..
            } => *is_host_process,
            Self::Evaluate(expression) => may_assign_convenience_variable(expression),
            Self::InsertBreakpoint { condition, .. } => {
                condition.is_some_and(may_assign_convenience_variable)
            }
            _ => false,
        }
    }
}

fn may_assign_convenience_variable(expression: &str) -> bool {
    const OPERATORS: [&str; 3] = ["=", "++", "--"];
    expression.contains('$')
        && OPERATORS
            .iter()
            .any(|operator| expression.contains(operator))
}

impl Journal<ReplayRecorder> {
    /// Records `operation`. `inferiors` translates thread and inferior numbers for the replay.
    pub(super) fn record(&mut self, inferiors: &InferiorTable, operation: Operation<'_>) {
        let replay = self.begin_entry(&operation);
        match operation {
            Operation::Set(setting) => replay.push_command(&format!("set {setting}")),
            // gdbserver can report its own SIGSTOP after an `exec`. A replay interrupts with SIGINT.
            Operation::SetFollowMode => replay.push_command("handle SIGSTOP nostop noprint nopass"),
            Operation::ConfigureLaunch(launch_info) => replay.set_launch_info(launch_info),
            Operation::Launch => replay.defer_resume("run"),
            // An `exec` replaces the executable of the inferior.
            Operation::Restart => replay.push_in_target(INITIAL_TARGET, "file replay-program"),
            Operation::AddInferior { is_for_core } => {
                let option = if is_for_core { " -no-connection" } else { "" };
                replay.push_command(&format!("add-inferior{option} -exec replay-program"));
            }
            Operation::Attach {
                host,
                target,
                pid_expression,
            } => replay.push_attach(host, target, pid_expression),
            Operation::Detach { target, .. } => replay.push_in_target(target, "detach"),
            Operation::Kill(target) => replay.push_in_target(target, "kill"),
            Operation::Continue => replay.defer_continue(),
            Operation::Step(step) => replay.defer_resume(match step {
                Step::Over => "next",
                Step::Into => "step",
                Step::Out => "finish",
                Step::Instruction => "stepi",
            }),
            Operation::Stop {
                thread,
                is_interrupt,
            } => {
                let thread_id = thread.map(|thread| inferiors.format_replay_thread_id(thread));
                replay.push_stop(thread_id.as_deref(), is_interrupt);
            }
            Operation::SelectFrame(frame_id) => replay.select_frame(inferiors, frame_id),
            Operation::SelectLane { thread, command } => {
                replay.set_lane(&inferiors.format_replay_thread_id(thread), command);
            }
            Operation::InsertBreakpoint {
                id,
                location,
                condition,
                symbol_target,
                restriction,
            } => {
                if let Some(target) = symbol_target {
                    replay.select_target(target);
                }
                let condition = match restriction {
                    Some(target) => Some(inferiors.restrict_condition(target, condition, true)),
                    None => condition.map(String::from),
                };
                replay.push_breakpoint(location, condition.as_deref());
                replay.save_breakpoint_number(id);
            }
            Operation::RestrictBreakpoint {
                id,
                target,
                condition,
            } => {
                let condition = inferiors.restrict_condition(target, condition, true);
                replay.push_command(&format!("condition -force $trap{} {condition}", id.0));
            }
            Operation::InsertWatchpoint { id, command } => {
                replay.push_in_frame(inferiors, &command, command.text);
                replay.save_breakpoint_number(id);
            }
            Operation::UpdateBreakpoint { id, action } => {
                replay.push_command(&format!("{action} $trap{}", id.0));
            }
            Operation::DisableHitLocation => replay.push_command("disable $_hit_bpnum.$_hit_locno"),
            Operation::Evaluate(_) | Operation::BeginRawCommand => {}
            Operation::Assign(assignment) => {
                let command = format!("set var {}", assignment.text);
                replay.push_in_frame(inferiors, &assignment, &command);
            }
            Operation::WriteMemory {
                pointer,
                target,
                bytes,
            } => {
                let command = format!("set $at = (unsigned char *)({})", pointer.text);
                replay.push_in_frame(inferiors, &pointer, &command);
                let literal = format_byte_literal(bytes);
                replay.push_in_target(target, &format!("set var *$at@{} = {literal}", bytes.len()));
            }
            Operation::WriteSymbol {
                target,
                name,
                offset,
                bytes,
            } => {
                let mut command = format!("set $at = (char *)&{name}");
                for (byte, index) in bytes.iter().zip(offset..) {
                    command += &format!(", $at[{index}] = {byte}");
                }
                replay.push_in_target(target, &command);
            }
            Operation::UseCoreFile { path, is_generated } => {
                replay.register_core_file(path, is_generated);
            }
            Operation::OpenCore { target, arguments } => {
                if let Some(target) = target {
                    replay.select_target(target);
                }
                replay.push_command(&format!("target {arguments}"));
            }
            Operation::CloseGpuCore => replay.push_command("detach"),
            Operation::SaveCore { target, command } => replay.push_in_target(target, command),
            Operation::RestoreSelection { thread, commands } => {
                replay.restore_selection(&inferiors.format_replay_thread_id(thread), commands);
            }
            Operation::RawCommand {
                command,
                mode,
                has_resumed_in_background,
            } => replay.push_raw_command(command, mode, has_resumed_in_background),
        }
    }
}

/// Returns the array literal of `bytes`.
pub(super) fn format_byte_literal(bytes: &[u8]) -> String {
    let elements: Vec<_> = bytes.iter().map(u8::to_string).collect();
    format!("{{{}}}", elements.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_assignment_to_a_convenience_variable_outlives_the_case() {
        for expression in ["$count = 1", "$count += 2", "$count++", "--$count"] {
            assert!(Operation::Evaluate(expression).outlives_case());
        }
        for expression in ["count = 1", "(unsigned long long)$pc", "sizeof($rax)"] {
            assert!(!Operation::Evaluate(expression).outlives_case());
        }
    }
}
