//! The operations of the LLDB backend, each with its lifetime and its commands in a replay.

use std::fmt::Write;
use std::path::Path;

use dbgtest_core::session::Step;
use dbgtest_core::stop::TargetId;

use super::breakpoints::{StoppointKind, StoppointUpdate};
use super::driver::Lldb;
use super::locations::ResolvedLocation;
use super::replay::{encode_json, quote_argument};
use super::run_state::ProcessKind;
use crate::backend::journal::JournalEntry;
use crate::backend::{FrameId, INITIAL_TARGET, LaunchInfo, Thread};

/// An operation that changes the state of LLDB or of the program, or an event that a replay awaits.
pub(crate) enum Operation<'a> {
    // Targets and processes.
    /// The `command` that sets the follow mode.
    SetFollowMode {
        command: &'a str,
    },
    CreateTarget {
        target: TargetId,
        program: Option<&'a Path>,
    },
    /// LLDB created the CPU device's target.
    CpuDeviceTargetCreated(TargetId),
    /// A plugin created a GPU target.
    GpuTargetCreated {
        target: TargetId,
        is_stopped: bool,
    },
    Launch(&'a LaunchInfo),
    Attach {
        target: TargetId,
        pid_expression: Option<&'a str>,
    },
    Detach(TargetId),
    Kill(TargetId),
    SaveCore(TargetId, &'a Path),
    OpenCore(TargetId, &'a Path),
    ListThreads(TargetId, &'a [Thread]),

    // Run control.
    Resume(TargetId),
    Step {
        frame_id: FrameId,
        step: Step,
        /// Whether the other threads stay stopped.
        is_exclusive: bool,
    },
    DiscardStep(FrameId),
    /// The running target stopped or exited without an interrupt.
    Stopped(TargetId),
    Interrupted(TargetId, ProcessKind),

    // Breakpoints and watchpoints. A `target` of `None` is LLDB's dummy target.
    InsertBreakpoint {
        target: Option<TargetId>,
        location: &'a ResolvedLocation,
        condition: Option<&'a str>,
    },
    InsertWatchpoint {
        frame_id: FrameId,
        expression: &'a str,
        size: u64,
    },
    UpdateStoppoint {
        target: Option<TargetId>,
        kind: StoppointKind,
        number: u64,
        update: StoppointUpdate,
    },

    // Data.
    Assign(FrameId, &'a str),
    WriteRegister {
        frame_id: FrameId,
        name: &'a str,
        value: &'a str,
    },
    /// A write of the bytes `hex` in `target`, at the address that `pointer` evaluates to.
    WriteMemory {
        frame_id: FrameId,
        pointer: &'a str,
        target: TargetId,
        hex: &'a str,
    },
    WriteSymbol {
        target: TargetId,
        name: &'a str,
        offset: u64,
        hex: &'a str,
    },

    // Raw commands.
    BeginRawCommands,
    /// A raw command that succeeded in `frame_id`, and left `selected_target` selected.
    RawCommand {
        command: &'a str,
        frame_id: Option<FrameId>,
        /// Whether the test selected `frame_id`, instead of the previous raw command.
        is_frame_explicit: bool,
        selected_target: TargetId,
        has_resumed: bool,
    },
    /// A raw command that left the process of the frame running.
    BackgroundCommand(FrameId, &'a str),
    /// A raw command that requested a stop of the running target.
    RawInterrupt(TargetId),
}

impl JournalEntry for Operation<'_> {
    fn outlives_case(&self) -> bool {
        // A vendor's library may keep state in the debugger process, and the dummy target persists.
        matches!(
            self,
            Self::SetFollowMode { .. }
                | Self::BeginRawCommands
                | Self::GpuTargetCreated { .. }
                | Self::InsertBreakpoint { target: None, .. }
        )
    }
}

impl Lldb {
    /// Adds `operation` to the journal.
    pub(crate) fn record(&mut self, operation: Operation<'_>) {
        let replay = self.journal.begin_entry(&operation);
        match operation {
            Operation::SetFollowMode { command } => replay.push_in_target(INITIAL_TARGET, command),
            Operation::CreateTarget { target, program } => replay.create_target(target, program),
            Operation::CpuDeviceTargetCreated(target) => replay.defer_device_attach(target),
            Operation::GpuTargetCreated { target, is_stopped } => {
                replay.await_gpu_target(target, is_stopped);
            }
            Operation::Launch(launch_info) => {
                replay.push_in_target(INITIAL_TARGET, &format_launch(launch_info));
                replay.defer_continue(INITIAL_TARGET);
            }
            Operation::Attach {
                target,
                pid_expression,
            } => replay.push_attach(target, pid_expression),
            Operation::Detach(target) => replay.push_in_target(target, "process detach"),
            Operation::Kill(target) => replay.push_in_target(target, "process kill"),
            Operation::SaveCore(target, path) => replay.save_core(target, path),
            Operation::OpenCore(target, path) => replay.open_core(target, path),
            Operation::ListThreads(target, threads) => replay.set_threads(target, threads),
            Operation::Resume(target) => replay.defer_continue(target),
            Operation::Step {
                frame_id,
                step,
                is_exclusive,
            } => replay.defer_resume(frame_id, &format_step(step, is_exclusive)),
            Operation::DiscardStep(frame_id) => {
                replay.push_in_frame(frame_id, "dbgtest-abandon-step");
            }
            Operation::Stopped(target) => replay.await_stop(target),
            Operation::Interrupted(target, kind) => replay.push_interrupt(target, kind),
            Operation::InsertBreakpoint {
                target,
                location,
                condition,
            } => {
                let options = format_breakpoint_options(location, condition);
                match target {
                    Some(target) => {
                        replay.push_in_target(target, &format!("breakpoint set {options}"));
                    }
                    None => replay
                        .push_command(&format!("breakpoint set --dummy-breakpoints {options}")),
                }
            }
            Operation::InsertWatchpoint {
                frame_id,
                expression,
                size,
            } => {
                let command =
                    format!("watchpoint set expression -w modify -s {size} -- &({expression})");
                replay.push_in_frame(frame_id, &command);
            }
            Operation::UpdateStoppoint {
                target,
                kind,
                number,
                update,
            } => {
                let command = match kind {
                    StoppointKind::Breakpoint => "breakpoint",
                    StoppointKind::Watchpoint => "watchpoint",
                };
                let arguments = format!("{} {number}", update.get_subcommand());
                match target {
                    Some(target) => {
                        replay.push_in_target(target, &format!("{command} {arguments}"))
                    }
                    None => replay.push_command(&format!("dbgtest-dummy {arguments}")),
                }
            }
            Operation::Assign(frame_id, assignment) => {
                replay.push_in_frame(frame_id, &format!("expression -- {assignment}"));
            }
            Operation::WriteRegister {
                frame_id,
                name,
                value,
            } => {
                let arguments = format!("{} {}", quote_argument(name), quote_argument(value));
                replay.push_in_frame(frame_id, &format!("register write -- {arguments}"));
            }
            Operation::WriteMemory {
                frame_id,
                pointer,
                target,
                hex,
            } => {
                let arguments = encode_json(vec![
                    target.0.to_string(),
                    hex.to_owned(),
                    format!("(unsigned long)({pointer})"),
                ]);
                replay.push_in_frame(frame_id, &format!("dbgtest-write-memory {arguments}"));
            }
            Operation::WriteSymbol {
                target,
                name,
                offset,
                hex,
            } => replay.push_in_target(target, &format!("dbgtest-write {name} {offset} {hex}")),
            Operation::BeginRawCommands => {}
            Operation::RawCommand {
                command,
                frame_id,
                is_frame_explicit,
                selected_target,
                has_resumed,
            } => {
                if let Some(frame_id) = frame_id {
                    replay.select_for_raw_command(frame_id, is_frame_explicit);
                }
                replay.push_raw_command(command, selected_target, has_resumed);
            }
            Operation::BackgroundCommand(frame_id, command) => {
                replay.defer_resume(frame_id, command);
            }
            Operation::RawInterrupt(target) => {
                replay.push_in_target(target, "dbgtest-request-stop")
            }
        }
    }
}

fn format_launch(launch_info: &LaunchInfo) -> String {
    // An inferior that shared LLDB's terminal would read the user's commands as input.
    let mut command = "process launch --stop-at-entry --stdin stdin.txt \
        --stdout replay-stdout.txt --stderr replay-stderr.txt"
        .to_owned();
    for (name, value) in &launch_info.env {
        let assignment = quote_argument(&format!("{name}={value}"));
        let _ = write!(command, " --environment {assignment}");
    }
    command.push_str(" --");
    for argument in &launch_info.args {
        let _ = write!(command, " {}", quote_argument(argument));
    }
    command
}

fn format_step(step: Step, is_exclusive: bool) -> String {
    let run_mode = if is_exclusive {
        "this-thread"
    } else {
        "all-threads"
    };
    match step {
        Step::Over => format!("thread step-over --run-mode {run_mode}"),
        Step::Into => format!("thread step-in --run-mode {run_mode}"),
        Step::Out => format!("thread step-out --run-mode {run_mode}"),
        Step::Instruction => "thread step-inst".into(),
    }
}

fn format_breakpoint_options(location: &ResolvedLocation, condition: Option<&str>) -> String {
    let mut options = match location {
        ResolvedLocation::Line(file, line) => {
            vec![format!("--file {} --line {line}", quote_argument(file))]
        }
        ResolvedLocation::Functions(names) => names
            .iter()
            .map(|name| format!("--name {}", quote_argument(name)))
            .collect(),
        ResolvedLocation::Method(name) => vec![format!("--method {name}")],
    };
    if let Some(condition) = condition {
        options.push(format!("--condition {}", quote_argument(condition)));
    }
    options.join(" ")
}
